"""Recording from a keyboard, a gamepad and a leader arm. A script stands in for the operator."""

import json
import os
import signal
import sys
import threading
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pexpect
import pytest
import torch

import footwork
from footwork.cli import demos_command
from footwork.errors import UserError
from footwork.formats.dataset import Dataset
from footwork.formats.dataset.layout import QPOS
from footwork.sim2real.drivers.feetech import calibration
from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import Instruction
from footwork.sim2real.drivers.feetech.leader import Leader
from footwork.sim2real.emulator.plant import Plant
from footwork.sim2real.emulator.so101.arm import ServoArm, ServoSettings
from footwork.sim2real.emulator.so101.server import Terminal
from footwork.sim2real.runtime.gamepad import Gamepad
from footwork.tasks import registry
from footwork.tasks.tabletop import Arm
from footwork.workflows.loading import arm_of
from footwork.workflows.teleoperation import recording
from footwork.workflows.teleoperation.devices import Hand, LeaderArm
from footwork.workflows.teleoperation.journal import SUFFIX, Journal
from footwork.workflows.teleoperation.recording import OperatedArm
from tests.feetech.arms import so101
from tests.manipulation.conftest import encoder  # noqa: F401
from tests.playing.test_controls import virtual_gamepad
from tests.playing.watching import free_ports, until
from tests.runtime.processes import ROOT, WAIT_S

lift = cache(lambda: registry.make("lift"))


@contextmanager
def session(folder, resume=False):
    with Journal(folder / f"demos{SUFFIX}", {"task": "lift"}, resume) as journal:
        yield OperatedArm(lift(), journal, 0), journal


def press(arm, device, keys="", steps=1):
    for _ in range(steps):
        device.type(keys)
        arm.ask(device.target(arm.target))
        arm.step()


def tip(joint_pos):
    return Arm(so101()).end_effector(torch.tensor(joint_pos).float()[None]).pos[0].numpy()


def lift_by_keys(arm, hand):
    """Look at the scene and press keys, as a person would."""
    world, kinematics = arm.env.world, Arm(so101())

    def go(rise_m):
        for _ in range(80):
            now = kinematics.tip(world)
            across, cube = kinematics.across(now)[0].numpy(), lift().objects.pos(world)[0, 0].numpy()
            way = cube - kinematics.opening_for(0.04)[1] * across + [0, 0, rise_m] - now.pos[0].numpy()
            turn = float(lift().objects.yaw(world)) - np.arctan2(across[1], across[0])
            errors = [*way, ((turn + np.pi / 4) % (np.pi / 2) - np.pi / 4) / 20]
            keys = "".join(
                pair[x < 0] for pair, x in zip(("ws", "ad", "rf", "qe"), map(float, errors)) if abs(x) > 0.003
            )
            if not keys:
                return
            press(arm, hand, "2" + keys)

    press(arm, hand, " ")
    go(0.04)
    go(0.003)
    press(arm, hand, " ")
    press(arm, hand, steps=6)
    press(arm, hand, "6r", steps=9)


@pytest.fixture(scope="module")
def lifted(tmp_path_factory):
    """A session in which one episode was discarded, one redone, and one solved and kept."""
    with session(folder := tmp_path_factory.mktemp("lifted")) as (arm, journal):
        hand = Hand(lift())
        for order in ("discard", "redo"):
            press(arm, hand, "w", steps=2)
            arm.end(order)
        press(arm, hand, steps=3)
        arm.env.world.episode_steps.zero_()  # pauses are not recorded, and the step decides the pixel noise
        first_images = arm.images(32)
        lift_by_keys(arm, hand)
        assert arm.solved
        arm.end("keep")
        for version in ("v3.0", "v2.1"):
            recording.write(arm, journal, folder / version, 10, 32, version)
    return folder, journal, first_images


def test_redo_gives_the_same_layout_and_discard_another(lifted):
    discarded, redone, kept = (np.array(x.steps[0].qpos[6:8]) for x in lifted[1].episodes[:3])
    assert np.abs(redone - kept).max() < 1e-4 < 0.01 < np.abs(discarded - kept).max()


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_the_dataset_has_what_was_kept_with_the_images_of_the_time(lifted, version):
    folder, journal, first_images = lifted
    assert json.loads((folder / version / "meta/info.json").read_text())["codebase_version"] == version
    (episode,) = Dataset(folder / version, arm_of(so101())).episodes()
    assert episode.instruction in lift().instructions.stock and episode.extras[QPOS][-1, 8] > 0.0625
    np.testing.assert_allclose(
        episode.joint_target, [x.joint_target for x in journal.kept[0].steps], atol=1e-5
    )
    np.testing.assert_allclose(episode.joint_pos, episode.extras[QPOS][:, :6], atol=0.015)
    for name, frames in episode.images.items():
        np.testing.assert_array_equal(frames[:1], first_images[name])
        assert (frames[-1] != frames[0]).mean() > 0.02


def test_the_recorded_targets_solve_the_task_again_without_the_pauses(lifted, tmp_path):
    (episode,) = lifted[1].kept
    with session(tmp_path) as (arm, _):
        arm.env.reset(seed=episode.seed)
        for step in episode.steps:
            arm.env.drive(torch.tensor([step.joint_target]))
        assert lift().success(arm.env.world)


@pytest.mark.slow
def test_imitate_and_train_take_the_dataset(lifted, encoder, tmp_path):  # noqa: F811
    few = {"updates": 2, "head_updates": 0, "network.image_size": 32}
    base = footwork.imitate(
        lifted[0] / "v2.1", out=tmp_path / "base", text_encoder=str(encoder), threads=1, **few
    )
    assert base.episodes == 1 and base.base.is_file()
    small = {"algo": "td3", "envs": 2, "steps": 200, "threads": 1, "backend": "mujoco"}
    assert footwork.train(
        "lift", out=tmp_path / "run", demos=str(lifted[0] / "v3.0"), **small
    ).policy.is_file()


@pytest.mark.parametrize(("keys", "way"), [("w", (1, 0, 0)), ("D", (0, -1, 0)), ("f", (0, 0, -1))])
def test_a_key_moves_the_hand_for_one_step_along_the_bases_axes(keys, way):
    hand, pose = Hand(lift()), so101().default_joint_pos
    for _ in range(10):  # by which the hand has come to point down
        hand.type("1q")
        pose = hand.target(pose)
    hand.type(f"5{keys * 3}\x1b[A")
    np.testing.assert_allclose(tip(hand.target(pose)) - tip(pose), 0.01 * np.array(way), atol=0.002)
    assert hand.target(pose) is None and hand.orders.empty()


def test_pauses_are_left_out_and_an_unsolved_episode_is_kept_only_if_asked_twice(tmp_path):
    with session(tmp_path) as (arm, journal):
        hand = Hand(lift())
        press(arm, hand, steps=5)
        arm.end("keep")
        assert not arm.episode.steps
        press(arm, hand, "a", steps=3)
        press(arm, hand, steps=30)
        assert 3 <= len(arm.episode.steps) < 10
        arm.end("keep")
        assert not journal.kept
        arm.end("keep")
        assert len(journal.kept) == 1


def test_a_journal_that_was_cut_short_goes_on_where_it_was_and_is_never_overwritten(tmp_path):
    with session(tmp_path) as (arm, journal):
        press(arm, Hand(lift()), "a", steps=6)
        with pytest.raises(UserError, match="another footwork"), session(tmp_path, resume=True):
            pass
        was = arm.env.sim.qpos.clone()
    with journal.path.open("a") as file:
        file.write('{"joint_pos": [0.1, ')
    with pytest.raises(UserError, match="add --resume"), session(tmp_path):
        pass
    with pytest.raises(UserError, match="task = lift, not stack"):
        Journal(journal.path, {"task": "stack"}, resume=True)
    for steps in (6, 7):
        with session(tmp_path, resume=True) as (arm, _):
            assert len(arm.episode.steps) == steps
            np.testing.assert_allclose(arm.env.sim.qpos, was, atol=0.03)
            press(arm, Hand(lift()), "1w")


@pytest.mark.filterwarnings("ignore:Using SDL2 binaries")
def test_a_gamepad_moves_the_hand_and_the_gripper_and_gives_orders():
    sdl, pose = pytest.importorskip("sdl2"), so101().default_joint_pos
    with virtual_gamepad(sdl) as stick, Gamepad() as gamepad:
        hand = Hand(lift(), gamepad)
        assert hand.target(pose) is None
        sdl.SDL_JoystickSetVirtualAxis(stick, sdl.SDL_CONTROLLER_AXIS_LEFTX, -32768)  # to the left
        sdl.SDL_JoystickSetVirtualAxis(stick, sdl.SDL_CONTROLLER_AXIS_RIGHTY, 32767)  # towards the hands
        for button in (sdl.SDL_CONTROLLER_BUTTON_A, sdl.SDL_CONTROLLER_BUTTON_Y):
            sdl.SDL_JoystickSetVirtualButton(stick, button, 1)
        target = hand.target(pose)
        np.testing.assert_allclose(tip(target) - tip(pose), [0, 0.02, -0.02], atol=0.005)
        assert target[-1] > pose[-1] and hand.orders.get_nowait() == "keep"
        sdl.SDL_JoystickDetachVirtual(0)
        np.testing.assert_array_equal(hand.target(target)[:-1], target[:-1])


class HeldArm:
    """The emulator's servos on a pseudo-terminal, in the pose that a hand gives them."""

    def __init__(self, folder):
        self.plant = Plant(so101())
        self.arm, self._terminal = ServoArm(self.plant, ServoSettings(gripper_sweep_deg=100)), Terminal()
        self.port, self.file, self.codes, self._open = (
            self._terminal.port,
            folder / "leader.json",
            set(),
            True,
        )
        calibration.write(self.file, self.arm.calibration)
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def hold(self, pose):
        self.plant.data.qpos[self.plant.qpos_ids] = pose
        self.arm.measure()

    def _serve(self):
        while self._open:
            for request in self._terminal.requests(0.02):
                self.codes.add(request.code)
                self._terminal.send(self.arm.answer(request))

    def close(self):
        self._open = False
        self._thread.join()
        self._terminal.close()


def test_a_leader_takes_over_near_the_arms_pose_and_is_only_ever_read(tmp_path):
    pose, (closed, wide) = so101().default_joint_pos, calibration.JOINT_LIMITS["gripper"]
    with closing(HeldArm(tmp_path)) as held, Leader(held.port, held.file) as leader:
        device = LeaderArm(lift(), leader)

        def asked(joint_pos, last=pose):
            held.hold(joint_pos)
            return next((x for x in (device.target(last) for _ in range(5)) if x is not None), None)

        assert (
            asked(np.add(pose, [0, 0, 0.5, 0, 0, 0])) is None and "elbow_flex by -29 degrees" in device.hint
        )
        half_open = [*pose[:-1] + 0.1, closed + np.radians(50)]
        np.testing.assert_allclose(asked(half_open), [*half_open[:-1], (closed + wide) / 2], atol=0.004)
        assert asked(np.add(pose, [1.5, 0, 0, 0, 0, 0]))[0] == pytest.approx(0.44)  # the servo's speed
        held.plant.inject("stale_state")
        with pytest.raises(UserError, match="check its power"):
            for _ in range(100):
                device.target(pose)
    assert held.codes == {Instruction.SYNC_READ}
    assert not any(servo[reg.TORQUE_ENABLE] for servo in held.arm.servos)


def test_an_arm_with_its_torque_on_is_not_taken_for_a_leader(tmp_path):
    with closing(HeldArm(tmp_path)) as held:
        held.arm.servos[1][reg.TORQUE_ENABLE] = 1
        with pytest.raises(UserError, match="may be the follower"):
            Leader(held.port, held.file)
    assert held.codes == {Instruction.SYNC_READ}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--resume", "add --teleop"),
        ("--teleop keyboard --policy so101-pick", "leave out --policy"),
        ("--teleop gamepad --port none", "a leader arm's"),
        ("--teleop keyboard --viewer none --resume", "to go on with"),
        ("--teleop keyboard --viewer none", "foreground of a terminal"),
        ("--teleop keyboard --viewer none --out .", "not an empty folder"),
    ],
)
def test_flags_that_do_not_fit_are_refused_and_leave_nothing(flags, words, tmp_path, monkeypatch):
    (mine := tmp_path / "here" / "mine.txt").parent.mkdir()
    mine.touch()
    monkeypatch.chdir(mine.parent)
    with pytest.raises(UserError, match=words):
        demos_command.run(["lift", *flags.split()])
    assert sorted(tmp_path.rglob("*")) == [mine.parent, mine]


@contextmanager
def in_a_terminal(out, *flags):
    words = ["-m", "footwork", "demos", "lift", "--out", out, "--image-size", 32, *flags]
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    terminal = pexpect.spawn(sys.executable, [*map(str, words)], env=env, timeout=WAIT_S, encoding="utf-8")
    with closing(terminal):
        terminal.expect("Enter: keep")
        yield terminal


def steps_in(out):
    return Path(f"{out}{SUFFIX}").read_text().count("joint_target")


def record_a_step(terminal, out, key):
    before = steps_in(out)
    terminal.send(key)
    until(lambda: steps_in(out) > before)


@pytest.mark.slow
def test_a_session_at_a_terminal_outlasts_ctrl_c_and_a_kill(tmp_path):
    out, flags = tmp_path / "demos", ("--teleop", "keyboard", "--viewer")
    with in_a_terminal(out, *flags, "web", "--viewer-port", free_ports()) as terminal:
        record_a_step(terminal, out, "a")
        terminal.send("\r\r")
        terminal.expect("1 kept so far")
        terminal.sendintr()
        terminal.expect("Wrote 1 episodes")
    with in_a_terminal(out, *flags, "none", "--resume") as terminal:
        record_a_step(terminal, out, "d")
        terminal.kill(signal.SIGKILL)
    with in_a_terminal(out, *flags, "none", "--resume", "--episodes", 2) as terminal:
        terminal.send("\r\r")
        terminal.expect("Wrote 2 episodes")
    left, right = Dataset(out, arm_of(so101())).episodes()
    assert tip(left.joint_pos[-1])[1] - tip(left.joint_pos[0])[1] > 0.005
    assert tip(right.joint_pos[-1])[1] - tip(right.joint_pos[0])[1] < -0.005
    assert sorted(x.name for x in tmp_path.iterdir()) == ["demos", f"demos{SUFFIX}"]


@pytest.mark.slow
def test_what_a_leader_recorded_is_written_when_it_falls_silent(tmp_path):
    out, pose = tmp_path / "demos", so101().default_joint_pos
    with closing(HeldArm(tmp_path)) as held:
        flags = ("--teleop", "leader", "--port", held.port, "--calibration", held.file, "--viewer", "none")
        with in_a_terminal(out, *flags) as terminal:
            terminal.expect("turn the leader's")
            for pan in np.tile([-0.3, -0.1, 0.1, 0.3], 50):  # until it meets the arm's own
                held.hold(np.add(pose, [pan, 0, 0, 0, 0, 0]))
                if terminal.expect(["recording", pexpect.TIMEOUT], timeout=0.5) == 0:
                    break
            held.hold(np.add(pose, [0.7, 0, 0, 0, 0, 0]))
            until(
                lambda: '"joint_target": [0.7' in Path(f"{out}{SUFFIX}").read_text().replace("0.699", "0.7")
            )
            terminal.send("\r\r")
            terminal.expect("1 kept so far")
            held.plant.inject("stale_state")
            terminal.expect("go on with --resume")
    (episode,) = Dataset(out, arm_of(so101())).episodes()
    np.testing.assert_allclose(episode.joint_pos[-1, :5], [0.7, *pose[1:5]], atol=0.05)
    assert held.codes == {Instruction.SYNC_READ}
