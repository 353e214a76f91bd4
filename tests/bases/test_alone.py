"""A base with no residual, in every command that takes a policy."""

import json
import shlex
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import footwork
from footwork import UserError
from footwork.cli import main
from footwork.formats.deploy_log import read_log
from footwork.formats.vla.base import BaseFile, Needs, Plan
from footwork.sim2real.emulator.so101 import server
from footwork.sim2real.runtime.following import as_policy
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.vision import planning, sources
from footwork.tasks import registry
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.tasks.scenario import EpisodeRules
from footwork.workflows import playing
from footwork.workflows.rehearsing import Choice, Rehearsal
from tests.bases.files import OTHER, ROW_RAD, SAID, base_file
from tests.feetech.arms import arm_emulation, so101, toy
from tests.feetech.arms import playing as emulating
from tests.feetech.test_shipped_policies import deploy

SHORT = {"episode_s": 0.3}
FOLLOWED = {"name": "counter", "follow_steps": 3, "bound": [0.0] * 6}


class Counter:
    """Pans by `ROW_RAD` for each time that it has been called in this episode."""

    name, step_s, needs = "counter", 0.1, Needs(state_size=1)

    def __init__(self):
        self.cameras, self.told = {}, set()

    def __call__(self, view):
        self.told |= set(view.instructions)
        chunk = np.tile(so101().default_joint_pos, (len(view.joint_pos), 8, 1))
        chunk[..., 0] = ROW_RAD * view.state
        view.state[:] += 1
        return Plan(chunk)

    def close(self):
        pass


@pytest.mark.parametrize(("stored", "steps"), [({}, 4), ({"follow_steps": 3}, 3)], ids=["absent", "three"])
def test_a_chunk_is_followed_for_as_long_as_its_file_says(tmp_path, stored, steps):
    path, task = base_file(tmp_path / "base.onnx", **stored), registry.make("so101-pick")
    targets = footwork.record(tmp_path, seconds=0.8, env={"instruction": SAID}).joint_target
    np.testing.assert_allclose(targets[:, 0], ROW_RAD * (np.arange(8) % steps), atol=1e-6)
    for asked, used in ((None, steps), (2, 2)):
        residual = with_base(task, BaseFile(path), ResidualSettings(follow_steps=asked))
        assert residual.base_policy.info.follow_steps == used


def test_an_arm_with_no_tracker_gets_the_targets_that_the_simulation_does(tmp_path):
    base_file(tmp_path / "base.onnx", follow_steps=3)
    emulation, log = arm_emulation(scene="cubes", picture_height=48), tmp_path / "run.mcap"
    flags = [word for key, x in emulation.server.deploy_flags.items() for word in (f"--{key}", x)]
    emulation.plant.inject("tracker_lost")
    with emulating(emulation):
        deploy(tmp_path, *flags, "--instruction", OTHER, "--seconds", 0.8, "--log", log)
    sent = read_log(log).ticks["joint_target"][:8]
    simulated = footwork.record(tmp_path, seconds=0.8, env={"instruction": OTHER}).joint_target
    np.testing.assert_array_equal(sent, simulated)
    np.testing.assert_allclose(sent[4, [0, 5]], [-ROW_RAD, so101().joint_limits[5, 1]], atol=1e-6)
    assert footwork.play(log, tmp_path / "run.rrd").joint_target.shape[1] == 6


def test_a_bases_state_lasts_for_an_episode_in_simulation():
    recording = footwork.record(Counter(), task="so101-pick", seconds=1.2, env={"episode_s": 0.6})
    np.testing.assert_allclose(recording.joint_target[:, 0] / ROW_RAD, [0, 0, 0, 0, 1, 1] * 2, atol=1e-4)


@pytest.mark.parametrize(
    ("share", "calls"),
    [(np.inf, [0, 0, 0, 1, 1, 1, 2]), (0.0, [0, 0, 0, 0, 1, 1, 1])],
    ids=["in the step", "in a thread"],
)
def test_a_bases_state_starts_with_the_run_on_a_robot(monkeypatch, share, calls):
    monkeypatch.setattr(planning, "QUICK_BASE", share)
    source = planning.TimedBaseSource(Counter(), dict, SAID, toy(base=FOLLOWED).info, False)
    with closing(source):
        source.open()
        modes = [("ready", None)] * 9 + [("run", step / 10) for step in range(7)]
        ticks = [Tick(i / 10, *x, {"joint_pos": np.zeros(6)}, True) for i, x in enumerate(modes)]
        pans = [inputs["base_action"][0] for inputs in list(map(source.read, ticks))[9:]]
    np.testing.assert_allclose(np.divide(pans, ROW_RAD), calls, atol=1e-4)


def test_a_quick_base_is_not_asked_about_stale_images():
    def look():
        while frozen:
            time.sleep(0.01)
        return {}

    frozen, source = False, planning.QuickBaseSource(Counter(), SAID, toy(base=FOLLOWED).info, look)
    assert source.read(Tick(0.0, "run", 0.0, {"joint_pos": np.zeros(6)}, True))
    frozen = True
    given = [source.read(Tick(i / 10, "run", i / 10, {"joint_pos": np.zeros(6)})) for i in range(1, 5)]
    frozen = False
    assert [x is not None for x in given] == [True, True, False, False]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({}, "needs --instruction"),
        ({"instruction": SAID}, "needs cameras; give --rig"),
        ({"instruction": SAID, "base": "shipped"}, "is a base policy itself"),
    ],
)
def test_what_deploy_lacks_for_a_base_is_asked_for(tmp_path, flags, words):
    policy = as_policy(base_file(tmp_path / "base.onnx"))
    with pytest.raises(UserError, match=words):
        sources.create(sources.Settings(**flags), policy)[0].open()


def test_the_emulator_prints_the_line_for_a_base_of_several_tasks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    base_file(tmp_path / "mine/base.onnx")
    choice, settings = Choice("stack", "mine", None), server.Settings(picture_height=48)
    task = choice.make()
    rehearsal = Rehearsal(task, choice.policy_for(task))
    with closing(rehearsal.serve(server.create(settings, rehearsal.plant), settings)) as served:
        words = shlex.split(rehearsal.deploy_line(served, False))
    assert words[2] == "mine" and "--rig" in words
    assert words[words.index("--instruction") + 1] in task.instructions.stock


def test_an_instruction_is_typed_while_it_plays(tmp_path, monkeypatch, caplog):
    base_file(tmp_path / "base.onnx", follow_steps=2)
    keys = {1: f"i{OTHER}x", 2: "\x7f\n", 6: "iunheard of\r", 7: "ix\x1b", 9: "i\n"}
    operate, status = playing.Player._operate, []

    def typing(player):
        player._controls.takes_instructions = True  # as with a terminal
        player._controls.type(keys.get(player._simulation.steps, ""))
        operate(player)
        status.append(player._status_line())

    monkeypatch.setattr(playing.Player, "_operate", typing)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    played = playing.play_live(tmp_path, viewer="none", speed=1000, seconds=1.2, env={"instruction": SAID})
    np.testing.assert_allclose(played.recording.joint_target[1::2, 0] / ROW_RAD, [1, 1, -1, -1, -1, 1], 1e-4)
    assert status[1] == f"instruction: {OTHER}x_" and OTHER in status[8] and "stays as it is" in caplog.text
    assert played.recording.images.keys() == {"scene", "wrist"} and played.recording.instructions[3] == OTHER


def test_a_task_with_no_setting_for_it_takes_an_instruction_too():
    base = Counter()
    footwork.evaluate(
        base,
        task=replace(registry.make("lift"), **SHORT),
        env={"instruction": "up"},
        episodes=1,
        backend="mujoco",
    )
    assert base.told == {"up"}


def test_folders_of_bases_are_compared(tmp_path, capsys):
    folders = [str(base_file(tmp_path / f"{n}/base.onnx", follow_steps=n).parent) for n in (1, 3)]
    line = ["eval", "--episodes", "2", "--backend", "mujoco", "--json", folders[0], "--env.episode-s", "0.3"]
    assert main([*line, folders[1]]) == 0
    first, second = json.loads(capsys.readouterr().out)["policies"]
    assert [first["policy"], second["policy"]] == folders and second["differences"]["return"] != 0


def test_policies_with_different_bases_do_not_take_turns(tmp_path):
    one, other = (base_file(tmp_path / f"{n}/base.onnx", follow_steps=n) for n in (1, 3))
    assert playing.play_live([one, one], viewer="none", speed=1000, seconds=0.2).seconds == 0.2
    with pytest.raises(UserError, match="is not the first policy's"):
        playing.play_live([one, other], viewer="none", seconds=0.2)


def test_a_tasks_own_rules_judge_a_base_in_check(tmp_path):
    rules = EpisodeRules(error_limit=100.0, per_trial=1)
    task = replace(registry.make("so101-pick"), scenario=lambda setup: rules, **SHORT)
    result = footwork.check(base_file(tmp_path / "base.onnx"), task=task, levels=0)
    assert result.passed and (result.error_limit, result.nominal.error) == (100, 100)
