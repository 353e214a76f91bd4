"""An emulated arm on a wire that takes no time, one behind a real pseudo-terminal, and a toy policy."""

import json
import threading
from contextlib import closing, contextmanager
from functools import cache, partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from footwork import robots
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.drivers.feetech import calibration, driver
from footwork.sim2real.drivers.feetech.bus import Instruction, Parser
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.emulator.so101 import server
from footwork.sim2real.emulator.so101.arm import ServoArm, ServoSettings
from footwork.workflows.emulating import Emulation

so101 = cache(partial(robots.load, "so101"))


def toy_bytes(extras=None, **changes):
    """Its target is base_action, if that is among `extras`, and otherwise the start pose."""
    robot, sizes = so101(), {"joint_pos": 6, "state": 1} | (extras or {})
    graph = helper.make_graph(
        [
            helper.make_node("Mul", ["joint_pos", "zero"], ["zeros"]),
            helper.make_node(
                "Add", ["zeros", "base_action" if "base_action" in sizes else "start"], ["joint_target"]
            ),
            helper.make_node("Identity", ["state"], ["next_state"]),
        ],
        "toy",
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, ["B", n]) for k, n in sizes.items()],
        [
            helper.make_tensor_value_info(k, TensorProto.FLOAT, ["B", n])
            for k, n in (("joint_target", 6), ("next_state", 1))
        ],
        [
            numpy_helper.from_array(np.float32(x), k)
            for k, x in (("start", robot.default_joint_pos), ("zero", [0]))
        ],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    figures = ("kp", "kd", "effort_limit", "velocity_limit", "joint_limits", "default_joint_pos")
    info = {"format": 1, "robot": "so101", "variant": "follower", "task": "toy", "control_dt": 0.1}
    info |= {"joint_names": robot.joint_names, "control_mode": "servo"}
    info |= {name: getattr(robot, name).tolist() for name in figures}
    helper.set_model_props(model, {"footwork": json.dumps(info | changes)})
    return model.SerializeToString()


def toy(extras=None, **changes):
    return PolicyFile(toy_bytes(extras, **changes))


class Wire:
    """Stands in for pyserial's port. Each motor command moves the plant on by a period."""

    def __init__(self, folder, servos=None, **settings):
        self.plant = Plant(so101(), PlantSettings(**settings))
        self.arm = ServoArm(self.plant, ServoSettings(**servos or {}))
        self.servos = dict(zip(calibration.JOINTS, self.arm.servos))
        self.file = folder / "arm.json"
        calibration.write(self.file, self.arm.calibration)
        self.requests, self._replies = [], b""
        self.tamper = lambda replies: replies
        self.drops = lambda request: False

    def driver(self, **settings):
        port = driver.Settings(port="/dev/pts/999", calibration=self.file, **settings)
        return driver.create(port, toy().info)

    @property
    def joint_pos(self):
        return self.plant.data.qpos[self.plant.qpos_ids]

    @property
    def writes(self):
        return [request for request in self.requests if request.code != Instruction.SYNC_READ]

    @property
    def in_waiting(self):
        return len(self._replies)

    def read(self, size):
        data, self._replies = self._replies[:size], self._replies[size:]
        return data

    def write(self, data):
        (request,) = Parser().feed(data)
        self.requests.append(request)
        self.arm.chain.commanded = False
        if not self.drops(request):
            self._replies += self.tamper(self.arm.answer(request))
        if self.arm.chain.commanded:
            self.plant.advance(driver.PERIOD_S)
            self.arm.measure()

    def close(self):
        pass


@contextmanager
def playing(emulation):
    """In a thread, until the block ends."""
    with closing(emulation.server):
        thread = threading.Thread(target=emulation.run)
        thread.start()
        try:
            yield emulation
        finally:
            emulation.tell("quit")
            thread.join()


def arm_emulation(seed=0, **settings):
    own = server.Settings(**settings)
    plant = Plant(so101(), PlantSettings(seed=seed), partial(server.furnish, own))
    return Emulation(plant, server.create(own, plant), lockstep=True)
