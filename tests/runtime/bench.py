"""A mock robot, toy policies, and both of the runtime's processes joined in one, on a counted clock."""

import json
from collections import deque
from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from footwork.formats.deploy_log import Event
from footwork.formats.policy_file import PolicyFile
from footwork.formats.policy_set import members_of
from footwork.sim2real.runtime.control_loop import ControlLoop
from footwork.sim2real.runtime.driver import Description, Driver, OperatorInput, Response, State, responses
from footwork.sim2real.runtime.link import Job, Report, Request
from footwork.sim2real.runtime.policy_runner import PolicyRunner

JOINTS = ("a", "b", "c")
START = (0.1, 0.2, 0.3)
FOUND = {"a": -0.5, "b": 0.6, "c": 0.0}
PERIOD_S, CONTROL_DT = 0.01, 0.02
LEVEL = np.array([1.0, 0.0, 0.0, 0.0])
VELOCITIES = [{"name": name, "range": [-0.4, 0.6]} for name in ("vx", "vy", "yaw_rate")]
GOALS = [{"name": name, "range": [0.1, 0.3]} for name in "xyz"]
WALKER = Description(
    robot="toy",
    variant="plain",
    joint_names=JOINTS,
    responses=responses(Response.DAMP, low_battery=Response.STOP),
    period_s=PERIOD_S,
    ramp_s=0.2,
    ramp_speed=5.0,
    rest_poses=({"a": -0.2},),
    allows_lockstep=True,
)
BIPED = replace(WALKER, needs_support=True, rest_poses=(), allows_lockstep=False)
ARM = replace(
    WALKER,
    control_mode="servo",
    responses=responses(Response.HOLD, overheat=Response.STOP, motor_fault=Response.LIMP),
    rest_poses=(),
    rests_as_found=True,
    at_rest=Response.LIMP,
)


def toy_bytes(extra=None, **changes):
    """target = START + command + 0.01 joint_vel (+ the input `extra`)"""
    sizes = {"joint_vel": 3, "command": 3, "state": 1} | ({extra: 3} if extra else {})
    if changes.get("control_mode") != "servo":
        sizes["imu_quat"] = 4
    graph = helper.make_graph(
        [
            helper.make_node("Mul", ["joint_vel", "share"], ["lead"]),
            helper.make_node("Sum", ["start", "command", "lead", *[extra] * bool(extra)], ["joint_target"]),
            helper.make_node("Identity", ["state"], ["next_state"]),
        ],
        "toy",
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, ["B", n]) for k, n in sizes.items()],
        [
            helper.make_tensor_value_info(k, TensorProto.FLOAT, ["B", n])
            for k, n in (("joint_target", 3), ("next_state", 1))
        ],
        [numpy_helper.from_array(np.float32(x), k) for k, x in (("start", START), ("share", [0.01]))],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    info = {
        "format": 1,
        "robot": "toy",
        "variant": "plain",
        "task": "toy-walk",
        "control_dt": CONTROL_DT,
        "joint_names": JOINTS,
        "control_mode": "pd",
        "kp": [10, 20, 30],
        "kd": [1, 2, 3],
        "effort_limit": [5] * 3,
        "velocity_limit": [9] * 3,
        "joint_limits": [[-1, 1]] * 3,
        "default_joint_pos": START,
        "tilt_limit": 1.0,
        "commands": VELOCITIES,
    }
    helper.set_model_props(model, {"footwork": json.dumps(info | changes)})
    return model.SerializeToString()


def toy(extra=None, **changes):
    return PolicyFile(toy_bytes(extra, **changes))


def toy_arm(extra=None):
    return toy(extra, control_mode="servo", commands=GOALS)


class Mock(Driver):
    """Its joints go straight to their targets. A test breaks it through its attributes."""

    def __init__(self, description=WALKER):
        self.description = description
        self.pos = np.array([FOUND.get(name, 0.0) for name in description.joint_names])
        self.vel = np.zeros(len(self.pos))
        self.quat = LEVEL if description.control_mode == "pd" else None
        self.silent, self.error, self.trouble, self.next_orders = False, None, {}, OperatorInput()
        self.sent, self.in_control = [], False

    def take_control(self):
        self.in_control = True

    def read(self, timeout_s):
        if self.error:
            raise self.error
        gyro = None if self.quat is None else np.zeros(3)
        return None if self.silent else State(self.pos.copy(), self.vel.copy(), None, self.quat, gyro)

    def write(self, command):
        assert self.in_control and np.isfinite(command[:3]).all()
        self.sent.append(command)
        self.pos = np.where(command.kp > 0, command.target, self.pos)

    def faults(self):
        return self.trouble

    def orders(self):
        orders, self.next_orders = self.next_orders, OperatorInput()
        return orders


class Bench:
    """It is the sender's link too, and answers at once unless the policy is `hung` or `dead`."""

    def __init__(self, robot=None, policy=None, commands=None, sources=(), others=(), **options):
        self.robot, policy = robot or Mock(), policy or toy()
        job = Job(policy.info, policy.inputs, **{"auto": True, "lockstep": True, "patience_s": 30} | options)
        first, *members = members_of([policy, *others])
        job = job._replace(name=first.name, others=tuple(members))
        self.runner = PolicyRunner(policy, job, self.robot.description, commands, sources, others)
        self.events, self.requests, self.pressed, self._replies = [], [], [], deque()
        self.hung = self.dead = False
        self.reports = []
        self.loop = ControlLoop(self.robot, job, self)

    def send(self, message):
        if isinstance(message, Event):
            self.events.append(message)
        elif isinstance(message, Report):
            self.reports.append(message)
        elif isinstance(message, Request) and not (self.hung or self.dead):
            self.requests.append(message)
            self._replies.append(self.runner.answer(message))

    def receive(self, timeout_s):
        return self._replies.popleft() if self._replies else None

    def signals(self):
        if self.dead:
            raise EOFError
        pressed, self.pressed = self.pressed, []
        return pressed

    @property
    def modes(self):
        return [event.name for event in self.events if event.kind == "mode"]

    @property
    def faults(self):
        return [event.name for event in self.events if event.kind == "fault"]

    @property
    def last(self):
        return self.robot.sent[-1]

    def run(self, seconds):
        for _ in range(round(seconds / self.robot.description.period_s)):
            self.loop.cycle()
        return self

    def until(self, mode):
        for _ in range(5000):
            if self.modes[-1] == mode:
                return self
            self.loop.cycle()
        raise AssertionError(f"{mode} never came: {self.events}")
