"""What is checked against the ROS graph before anything moves, and the remedies that errors name."""

from collections.abc import Iterator
from typing import get_args
from xml.etree import ElementTree

from footwork.errors import UserError
from footwork.formats.policy_file import PolicyInfo
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2.flags import Settings, TargetType
from footwork.sim2real.drivers.ros2.graph import Endpoint, Participant
from footwork.sim2real.runtime.guards import LIMIT_MARGIN

_MOST_HINTS = 3
_DESCRIPTION_WAIT_S = 1.0
_TRAJECTORY_WAIT_S = 1.0  # its messages name their joints, so an answer only improves the error


def no_state(graph: Participant, settings: Settings, has_imu: bool) -> str:
    """Work out the remedy for a robot that gives no state, from what is published."""
    publishers = [x for x in graph.publishers() if x.topic.startswith("rt/")]
    if not publishers:
        return (
            "no node publishes anything there, so check --domain, and --interface, which is lo for a robot "
            "with localhost-only discovery"
        )
    wanted = [
        ("--state-topic", settings.state_topic, "JointState"),
        ("--imu-topic", settings.imu_topic, "Imu"),
    ]
    for flag, topic, kind in wanted[: 1 + has_imu]:
        topics = {x.topic for x in publishers if x.kind == kind}
        if not topics:
            return f"no node publishes {kind} on any topic, so start its broadcaster"
        if settings.on_dds(topic) not in topics:
            return "try " + " or ".join(f"{flag} {x[2:]}" for x in sorted(topics)[:_MOST_HINTS])
    return "the topics have publishers, so check their messages with `ros2 topic echo`"


def no_subscriber(graph: Participant, settings: Settings) -> str:
    """Work out the remedy for targets to which nothing subscribes, from what is subscribed to."""

    def unlikeliness(endpoint: Endpoint) -> tuple[bool, bool, str]:
        topic = endpoint.topic
        usual = topic.endswith(("commands", "/joint_trajectory"))
        return topic != settings.on_dds(settings.target_topic), not usual, topic

    # robot_state_publisher takes JointState too, but only to learn where the joints are.
    others = {settings.on_dds(settings.state_topic), settings.on_dds(settings.gains_topic)}
    takers = {x for x in graph.subscriptions() if x.kind in get_args(TargetType) and x.topic not in others}
    flags = [f"--target-topic {x.topic[2:]} --target-type {x.kind}" for x in sorted(takers, key=unlikeliness)]
    if not flags:
        return "no node takes joint targets on any topic, so load and activate a position controller"
    return "if it takes positions, try " + " or ".join([*dict.fromkeys(flags)][:_MOST_HINTS])


def check_controller(graph: Participant, settings: Settings, joints: tuple[str, ...]) -> None:
    """Raise `UserError` unless a ros2_control controller will read the targets as they are meant."""
    node = settings.controller_node
    if settings.target_type == "JointTrajectory":
        names, wait_s = ("joints", "allow_partial_joints_goal"), min(settings.timeout, _TRAJECTORY_WAIT_S)
        theirs, partial = graph.parameters(f"rt{node}", names, wait_s) or (joints, False)
        if odd := sorted(set(joints) - set(theirs) if partial else set(joints) ^ set(theirs)):
            raise UserError(
                f"{node} would reject every target, since only one of it and the policy has {odd[0]!r}; "
                "give the controller the policy's joints"
            )
        return
    answer = graph.parameters(f"rt{node}", ("joints", "interface_name"), settings.timeout)
    if answer is None or not isinstance(answer[0], list):
        raise UserError(
            f"{node} does not tell its `joints` and `interface_name`, so --joint-order cannot be checked; "
            "if you are sure of the order, and that it takes positions, add --skip-controller-check"
        )
    theirs, interface = answer
    if interface != "position":
        raise UserError(
            f"{node} would take the target positions for {interface!r}; give --target-topic a controller "
            "whose interface_name is position"
        )
    if tuple(theirs) != settings.joint_order:
        same = sorted(theirs) == sorted(joints)
        remedy = "give that as --joint-order" if same else "give the controller exactly the policy's joints"
        raise UserError(f"--joint-order is not the order of {node}, which is {','.join(theirs)}; {remedy}")


def joint_ranges(urdf: str) -> dict[str, tuple[float, float]]:
    """Read the joints' position limits from a URDF's text. Gives none if it cannot be read."""
    try:
        return {
            joint.attrib["name"]: (float(limit.get("lower", 0)), float(limit.get("upper", 0)))
            for joint in ElementTree.fromstring(urdf).findall("joint")
            if joint.get("type") in ("revolute", "prismatic") and (limit := joint.find("limit")) is not None
        }
    except (ElementTree.ParseError, KeyError, ValueError):
        return {}


def check_ranges(graph: Participant, settings: Settings, info: PolicyInfo) -> list[str]:
    """Raise `UserError` if the policy may ask a joint for more than the URDF allows. Gives warnings."""
    if (topic := settings.description_topic) is None:
        return []
    reader = graph.latched_reader(settings.on_dds(topic))
    found = dds.poll(lambda: dds.take(reader), _DESCRIPTION_WAIT_S)
    ranges = joint_ranges(found[0].data) if found else {}
    if not ranges.keys() & set(info.joint_names):
        return [f"no joint limits came on {topic}, so only the policy file's own apply"]
    for name, (low, high) in zip(info.joint_names, info.joint_limits):
        least, most = ranges.get(name, (low, high))
        if low < least - LIMIT_MARGIN or high > most + LIMIT_MARGIN:
            raise UserError(
                f"the policy's joint_limits give {name} {low:g} to {high:g}, and {topic} only {least:g} to "
                f"{most:g}; train on that URDF, or if it is wrong, add --description-topic None"
            )
    return []


def cautions(settings: Settings) -> Iterator[str]:
    """Warn of what cannot be checked about the chosen kind of controller."""
    if not settings.takes_gains:
        yield (
            f"{settings.controller_node} takes no gains: the hardware needs the policy's kp and kd set, and "
            "stays stiff at the last target when this program ends"
        )
    if settings.target_type == "Float64MultiArray" and settings.skip_controller_check:
        yield "--joint-order is not checked, and a wrong one makes the joints jump at the first target"
