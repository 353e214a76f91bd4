"""The shipped arm policies, from `footwork deploy` through a pseudo-terminal to the emulator."""

import json
import subprocess
import sys

import mujoco
import numpy as np

from footwork.formats.deploy_log import read_log
from footwork.workflows.emulating import TRACE_S, Emulation
from tests.feetech.arms import arm_emulation, playing, so101
from tests.runtime.processes import WAIT_S, emulator, footwork


def deploy(policy, *args):
    with footwork("deploy", policy, *args, "--lockstep", "--auto", "--json") as process:
        out, err = process.communicate(timeout=WAIT_S)
    assert process.returncode == 0, err
    assert json.loads(out)["mode"] == "limp"


def between_fingertips(joint_pos):
    data = mujoco.MjData(so101().model)
    data.qpos[:] = joint_pos
    mujoco.mj_kinematics(so101().model, data)
    return data.site("grasp").xpos.copy()


def test_reach_stays_at_each_goal(tmp_path):
    goals, parts = np.array([[0.28, 0.12, 0.06], [0.17, -0.14, 0.16]]), arm_emulation()
    flags = [word for key, x in parts.server.deploy_flags.items() for word in (f"--{key}", x)]
    with playing(Emulation(parts.plant, parts.server, lockstep=True, trace=tmp_path / "truth.npz")):
        how = ("--command", *goals.ravel(), "--each", 2.5, "--seconds", 5, "--log", tmp_path / "run.mcap")
        deploy("so101-reach", *flags, *how)
    path = np.array([between_fingertips(x) for x in np.load(tmp_path / "truth.npz")["joint_pos"]])
    for goal in goals:
        assert (np.linalg.norm(path - goal, axis=1) < 0.02).sum() * TRACE_S > 1


def test_pick_puts_the_named_cube_on_the_target(tmp_path):
    with emulator("so101", "--scene", "cubes", "--picture-height", 240, "--lockstep") as robot:
        how = ("--instruction", "put the red cube on the target", "--seconds", 6)
        deploy("so101-pick", *robot.flags, *how, "--log", tmp_path / "run.mcap")
        end = robot.report()
    assert end["on_target"] == ["red_cube"] and not end["torque_on"]
    assert read_log(tmp_path / "run.mcap").ticks["base_action"].shape[1:] == (6,)


def test_a_robots_computer_needs_neither_torch_nor_mujoco():
    modules = (
        "drivers.feetech.driver",
        "drivers.ros2.node",
        "runtime.vision.sources",
        "runtime.vision.markers",
    )
    code = "".join(f"import footwork.sim2real.{name}; " for name in (*modules, "runtime.vision.cameras"))
    code += "import sys; assert not {'torch', 'mujoco'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=WAIT_S)
