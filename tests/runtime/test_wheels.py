"""Speed targets: only a running policy turns a wheel, and nothing takes its speed for an angle."""

import json
import shlex
from contextlib import closing
from dataclasses import replace

import mujoco
import numpy as np
import onnx
import pytest

from footwork import robots
from footwork.errors import UserError
from footwork.formats.deploy_log import read_log
from footwork.formats.policy_file import NO_LIMIT, PolicyFile
from footwork.sim2real.drivers.registry import DRIVERS, find_module
from footwork.sim2real.drivers.unitree import layouts
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.robots import model_of
from footwork.sim2real.emulator import unitree
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.runtime.driver import Fault, Limits, MotorCommand, Response, Signal, responses
from footwork.sim2real.runtime.guards import check_match
from footwork.sim2real.runtime.inputs import Script
from footwork.workflows.log_playback import recording_of
from tests.runtime.bench import JOINTS, WALKER, Bench, Mock, toy, toy_bytes
from tests.runtime.processes import WAIT_S, footwork

WHEELED = {
    "requires": ["joint_modes"],
    "joint_modes": ["position", "position", "velocity"],
    "kp": [10, 20, 0],
    "default_joint_pos": [0.1, 0.2, 0],
    "joint_limits": [[-1, 1], [-1, 1], [-NO_LIMIT, NO_LIMIT]],
    "commands": [{"name": name, "range": [-10, 10]} for name in ("vx", "vy", "yaw_rate")],
}
ROVER = replace(WALKER, joint_names=JOINTS[::-1], wheels=("c",), ramp_gains=(60.0, 5.0))
"""Its wheel is the driver's first joint, and the policy's last."""


def rolling(robot=ROVER, speed=5.0, **options):
    """The toy policy adds 0.3 to the command. The wheel has turned a long way before the run."""
    mock = Mock(robot)
    mock.pos[0] = 700.0
    return Bench(mock, toy(**WHEELED), Script([[0, 0, speed - 0.3]], 1.0), **options)


def test_a_command_is_still_four_values():
    _, _, _, torque_on = command = MotorCommand(*np.ones((3, 2))).at_speeds(np.array([0.0, 2.0]))
    assert torque_on and command.speeds[1] == 2 and not MotorCommand(*np.ones((3, 2))).speeds.any()


@pytest.mark.parametrize(
    ("robot", "changes", "words"),
    [
        (WALKER, WHEELED, "gives c a speed"),
        (ROVER, {}, "gives the wheel c an angle"),
        (replace(ROVER, limits=Limits(joint_speed=8.0)), WHEELED, "velocity_limit for c is 9"),
        (ROVER, WHEELED | {"kd": [1, 2, 0]}, "kd for c is 0"),
        (ROVER, WHEELED | {"kd": [1, 2, 99]}, "kd for c is 99"),
    ],
)
def test_a_file_that_does_not_suit_the_wheels_is_refused_before_anything_moves(robot, changes, words):
    with pytest.raises(UserError, match=words):
        Bench(mock := Mock(robot), toy(**changes))
    assert not mock.in_control and not mock.sent


def test_only_the_policy_turns_a_wheel_and_the_log_has_its_speed(tmp_path):
    bench = rolling(log=tmp_path / "run.mcap").until("ready")
    assert bench.events[-1].time_s < 1 and not any(x.speeds.any() for x in bench.robot.sent)
    assert (bench.last.kp.tolist(), bench.last.kd.tolist()) == ([0, 60, 60], [3, 5, 5])
    bench.until("run").run(0.1)
    assert bench.last.velocity == pytest.approx([5, 0, 0]) and bench.last.target == pytest.approx(
        [0, 0.2, 0.1]
    )
    bench.pressed.append(Signal.STOP)
    count = len(bench.until("rest").robot.sent)
    assert bench.loop.run().fault is None and bench.events[-1].time_s < 4
    assert not any(x.speeds.any() or not x.kd[0] for x in bench.robot.sent[count:])
    assert not any(x.kp[0] for x in bench.robot.sent)
    log = read_log(tmp_path / "run.mcap")
    assert log.targets[log.mode_at(log.sent["time_s"]) == "run"][1] == pytest.approx([0.1, 0.2, 5])


@pytest.mark.parametrize("response", [Response.STOP, Response.HOLD, Response.DAMP])
@pytest.mark.parametrize("needs_support", [False, True])
@pytest.mark.parametrize("mishap", ["hung", "dead"])
def test_a_lost_policy_leaves_the_wheel_braked(mishap, needs_support, response):
    table = responses(Response.DAMP, policy_lost=response)
    bench = rolling(replace(ROVER, responses=table, needs_support=needs_support)).until("run").run(0.1)
    setattr(bench, mishap, True)
    assert bench.run(0.14).faults == ["policy_lost"]
    assert not bench.last.speeds.any() and (bench.last.kp[0], bench.last.kd[0]) == (0, 3)


def test_a_speed_past_the_limit_is_a_fault_and_is_never_sent():
    assert not rolling(speed=8.9).until("run").run(0.1).faults
    bench = rolling(speed=9.5).until("damp")
    assert bench.faults == [Fault.TARGET_LIMIT] and not any(x.speeds.any() for x in bench.robot.sent)


def test_a_switch_blends_the_speed():
    model = onnx.load_from_string(toy_bytes(**WHEELED))
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32([0.1, 0.2, -3.7]), "start"))
    robot = replace(ROVER, needs_support=True)
    bench = rolling(robot, others=[PolicyFile(model.SerializeToString())]).until("run").run(0.1)
    bench.pressed.append(Signal.NEXT)
    speeds = np.array([x.speeds[0] for x in bench.run(0.5).robot.sent[-51:]])
    assert (
        speeds[[0, -1]] == pytest.approx([5, 1])
        and -0.35 < np.diff(speeds).min() <= np.diff(speeds).max() <= 0
    )


@pytest.mark.parametrize("part", ["foot", "wheel"])
def test_a_go2_w_has_its_wheels_after_its_legs(part):
    model = model_of("go2w", [f"FR_{part}_joint"])
    assert model.description.joint_names[12:] == tuple(f"{x}_{part}_joint" for x in ("FR", "FL", "RR", "RL"))
    codec, command = Codec(model), MotorCommand(*np.ones((3, 16)))
    for sent in (command.at_speeds(np.r_[np.zeros(12), 1:5]), command):
        motors = layouts.GO_COMMAND.decode(codec.encode(sent))["motor_cmd"]
        assert motors["dq"][:16].tolist() == sent.speeds.tolist() and (motors["dq"][16:] == 16000).all()


def test_each_wheel_of_an_emulated_go2_w_turns_at_its_own_speed(tmp_path):
    pytest.importorskip("cyclonedds")
    go2, speeds = robots.go2(), {"RL": 2.0, "FR": -4.0, "RR": 6.0, "FL": 8.0}
    spec, joints = go2.spec(), dict(go2.joints)
    for leg in speeds:
        body, name = spec.body(f"{leg}_calf").add_body(), f"{leg}_foot_joint"
        body.add_geom(size=[0.05, 0, 0], mass=0.5, contype=0, conaffinity=0)
        body.add_joint(name=name, axis=[0, 1, 0], armature=0.005, damping=0, frictionloss=0)
        motor = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-9, 9])
        motor.set_to_velocity(kv=0.5)
        joints[name] = robots.Joint(0.0, velocity_limit=30.0, action_scale=20.0, mode="velocity")
    (tmp_path / "robot.xml").write_text(spec.to_xml())
    robot = replace(go2, name="go2w", mjcf=tmp_path / "robot.xml", joints=joints, lying_joint_pos=None)
    plant, codec = Plant(robot, PlantSettings(gantry="always")), Codec(model_of("go2w"))
    by_slot = np.r_[np.zeros(12), [speeds[leg] for leg in ("FR", "FL", "RR", "RL")]]
    with closing(unitree.create(unitree.Settings(domain=23, released=True), plant)) as server:
        damping = MotorCommand(np.zeros(16), np.zeros(16), np.full(16, 0.5))
        for command, expected in ((damping.at_speeds(by_slot), [*speeds.values()]), (damping, [0] * 4)):
            assert server.obey(codec.encode(command))
            plant.advance(0.3)
            assert plant.sense().joint_vel[12:] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("flags", "words"),
    [({}, "give --wheels c"), ({"wheels": "c", "target_type": "JointTrajectory"}, "JointState")],
)
def test_a_ros2_robot_must_be_said_to_take_speeds(flags, words):
    module, info = find_module("driver", "ros2", DRIVERS), toy(**WHEELED).info
    check_match(info, module.describe(module.Settings(robot="toy", wheels="c"), info))
    with pytest.raises(UserError, match=words):
        module.describe(module.Settings(robot="toy", **flags), info)


RADIUS_M, SPEED = 0.05, 8.0


def make_cart(run):
    """The folder of a run, with a cart on four wheels and a policy that turns them at `command`."""
    corners = {
        f"w{i}": (x, y) for i, (x, y) in enumerate([(0.2, 0.1), (0.2, -0.1), (-0.2, 0.1), (-0.2, -0.1)])
    }
    wheels = "".join(
        f'<body name="{name}" pos="{x} {y} -0.05"><joint name="{name}" axis="0 1 0" armature="0.002"/>'
        f'<geom size="{RADIUS_M}" mass="0.2" contype="1" conaffinity="0"/></body>'
        for name, (x, y) in corners.items()
    )
    motors = "".join(f'<velocity joint="{name}" kv="0.5" forcerange="-3 3"/>' for name in corners)
    (run / "robot").mkdir(parents=True)
    (run / "robot/robot.xml").write_text(
        '<mujoco><worldbody><body name="base" pos="0 0 0.1"><freejoint/>'
        f'<geom type="box" size="0.2 0.05 0.02" mass="3" contype="0" conaffinity="0"/>{wheels}</body>'
        f"</worldbody><actuator>{motors}</actuator></mujoco>"
    )
    joint = '{ default_pos = 0, kp = 0, kd = 0.5, action_scale = 10, velocity_limit = 30, mode = "velocity" }'
    facts = f'format = 1\nname = "cart"\nvariant = "own"\nbase = "base"\nfeet = {[*corners]}\n'
    facts += f"foot_height_m = {RADIUS_M}\n[joints]\n" + "".join(f"{x} = {joint}\n" for x in corners)
    (run / "robot/robot.toml").write_text(facts)
    graph = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        roll (float[B, 1] command, float[B, 1] state) => (float[B, 4] joint_target, float[B, 1] next_state)
        { joint_target = Concat<axis=1>(command, command, command, command)
          next_state = Identity(state) }""")
    info = {key: [x] * 4 for key, x in {"kp": 0, "kd": 0.5, "effort_limit": 3, "velocity_limit": 30}.items()}
    info |= {"joint_names": [*corners], "joint_modes": ["velocity"] * 4, "requires": ["joint_modes"]}
    info |= {"joint_limits": [[-NO_LIMIT, NO_LIMIT]] * 4, "default_joint_pos": [0] * 4, "control_mode": "pd"}
    info |= {
        "format": 1,
        "robot": "cart",
        "variant": "own",
        "task": "roll",
        "control_dt": 0.02,
        "tilt_limit": 1,
    }
    info |= {"commands": [{"name": "speed", "range": [-9, 9], "on_timeout": 0}]}
    onnx.helper.set_model_props(graph, {"footwork": json.dumps(info)})
    onnx.save(graph, run / "policy.onnx")
    return robots.load(run / "robot")


@pytest.mark.slow
def test_a_cart_rolls_over_ros2_by_the_printed_line_and_its_replay_rolls_as_far(tmp_path):
    pytest.importorskip("cyclonedds")
    make_cart(tmp_path / "run")
    with footwork(
        "emulate", "run", "--domain", 23, "--lockstep", "--trace", "trace.npz", cwd=tmp_path
    ) as robot:
        line = shlex.split(robot.stdout.readline().partition("terminal: footwork")[2])
        flags = "--auto", "--seconds", 3, "--command", SPEED, "--log", "run.mcap"
        with footwork(*line, *flags, cwd=tmp_path) as run:
            assert run.wait(WAIT_S) == 0, run.stderr.read()
        robot.communicate("quit\n", timeout=WAIT_S)
    trace, replayed = np.load(tmp_path / "trace.npz"), recording_of(tmp_path / "run.mcap")
    distance_m = trace["base_pos_w"][-1, 0]
    assert (
        distance_m == pytest.approx(3 * SPEED * RADIUS_M, rel=0.05)
        and np.abs(trace["joint_vel"][-1]).max() < 0.01
    )
    assert replayed.body_pos_w[-1, 1, 0] == pytest.approx(distance_m, rel=0.03)
    assert np.nanmax(replayed.joint_target) == SPEED
