import errno
import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import onnx
import pytest

import footwork
from footwork.cli import main
from footwork.cli.dispatch import COMMANDS
from footwork.formats import locating
from footwork.formats.recording import Recording
from footwork.retired import recipes
from footwork.workflows import loading
from footwork.workflows.training.monitoring import Progress
from tests.workflows.runs import files, newest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def answer(capfd):
    def run_for_json(line):
        capfd.readouterr()
        assert main([*shlex.split(line), "--json"]) == 0
        return json.loads(capfd.readouterr().out)

    return run_for_json


MISTAKES = {
    "trian": "did you mean 'train'",
    "train": "name a task",
    "train go2-wlak": "did you mean 'go2-walk'",
    "train '[red]a\nb'": r"unknown task '[red]a\nb'",
    "train --sed 1 go2-walk": "unknown flag --sed; did you mean --seed?",
    "train go2-walk --algo ppo --epochs=1": "did you mean --learner.epochs?",
    "train go2-walk --envs -4": "--envs cannot be '-4': it should be greater than 0",
    "train go2-walk --env.gait.hz fast": "--env.gait.hz cannot be 'fast'",
    "train go2-walk --seed": "--seed needs a value",
    "train go2-walk more": "unexpected argument 'more'",
    "train go2-walk --out run": "already holds a run; add --resume",
    "train go2-walk --resume": "needs --out",
    "train --resume --out elsewhere": "holds no run",
    "train --resume --out cut": "160.safetensors is cut short, damaged or not a footwork checkpoint; del",
    "train --resume --out run --seed 5": "seed was 0 and is now 5",
    "train go2-walk --settings misspelt.toml": "unknown setting sede in misspelt.toml; did you mean 'seed'?",
    "export cut --force": "cut short",
    "export": "needs RUN",
    "eval foreign.onnx": "not a footwork policy",
    "eval nothing": "there is no nothing",
    "eval 'a\nb'": r"there is no a\nb",
    "eval run --episodes -1": "--episodes cannot be '-1'",
    "eval run --env.episod-s 1": "did you mean --env.episode-s?",
    "replay foreign.onnx --save a.rrd": "not a footwork policy",
    "replay run --record run/policy.onnx": "end in .rollout",
    "replay a.rollout --save a.rrd --seed 1": "leave out seed",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line_and_changes_nothing(run, tmp_path, capfd, line):
    cut = newest(shutil.copytree(run, tmp_path / "cut"))
    cut.write_bytes(cut.read_bytes()[:-1000])
    foreign = onnx.load(run / "policy.onnx")
    del foreign.metadata_props[:]
    onnx.save(foreign, "foreign.onnx")
    Path("misspelt.toml").write_text("sede = 1")
    before, names = files(tmp_path), sorted(tmp_path.iterdir())
    capfd.readouterr()

    assert main(shlex.split(line)) == 2
    out, err = capfd.readouterr()
    assert out == "" and err.count("\n") == 1 and MISTAKES[line] in err
    assert files(tmp_path) == before and sorted(tmp_path.iterdir()) == names


def test_a_full_disk_gets_one_line(run, capfd, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = files(run)
    monkeypatch.setattr("os.fsync", full)
    capfd.readouterr()
    assert main(["train", "--resume", "--out", "run", "--steps", "2e2"]) == 2
    first = "run/checkpoints/step-000000000160.safetensors"  # it takes the new --steps
    line = f"footwork: error: {first}: No space left on device; free some space on the disk\n"
    assert capfd.readouterr().err == line
    assert files(run) == before


def test_the_recorded_command_and_the_saved_settings_each_rebuild_the_policy(run, answer):
    contents = (run / "policy.onnx").read_bytes()
    for line in (
        footwork.PolicyFile(contents).info.training.command[9:],
        "train --settings run/settings.json",
    ):
        assert Path(answer(line)["policy"]).read_bytes() == contents
    for place in (ROOT, run.parents[1], sys.prefix, ".py"):
        assert str(place).encode() not in contents


def test_eval_rebuilds_the_task_from_the_file_alone(run, tmp_path, answer, monkeypatch):
    monkeypatch.setattr(locating, "SHIPPED", tmp_path)
    shutil.copy(run / "policy.onnx", "go2-walk.onnx")
    options = "--episodes 3 --backend mujoco"
    metrics = answer(f"eval run {options}")
    shutil.rmtree(run)
    assert answer(f"eval go2-walk.onnx {options}") == answer(f"eval go2-walk {options}") == metrics
    assert metrics["episode_seconds"] == pytest.approx(0.2)
    for name in ("return", "success_rate", "speed_error"):
        low, high = metrics["intervals"][name]
        assert low < metrics[name] <= high
    assert answer(f"eval go2-walk {options} --env.episode-s 0.1")["episode_seconds"] == pytest.approx(0.1)


def test_naming_the_files_own_task_keeps_its_robot(run):
    policy = footwork.PolicyFile(run / "policy.onnx")
    policy.info = policy.info.model_copy(update={"robot": "g1"})
    assert loading.task_for(policy, "go2-walk", None, 0).robot.name == "g1"


def test_replay_records_and_shows_a_recording(run, answer):
    assert answer("replay run --record a.rollout --seconds 0.1 --command 0.5 0 -0.25")["seconds"] == 0.1
    assert Recording.load(Path("a.rollout")).commands["yaw_rate"].tolist() == [-0.25] * 5
    assert Path(answer("replay a.rollout --save a.rrd")["save"]).read_bytes().startswith(b"RRF")


def test_list_names_what_can_be_chosen(answer):
    groups = answer("list")
    for group, name in {"tasks": "go2-walk", "robots": "go2", "learners": "ppo", "backends": "lanes"}.items():
        assert name in groups[group]


def help_of(line, capfd):
    with pytest.raises(SystemExit) as stop:
        main([*line.split(), "--help"])
    assert not stop.value.code
    return " ".join(re.sub(r"\x1b\[[\d;]*m|│", " ", capfd.readouterr().out).split())


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capfd):
    assert "--json Print only JSON" in help_of(command, capfd)


def test_help_shows_the_defaults_of_the_task_and_the_learner(capfd, monkeypatch):
    recipe = recipes.Recipe(5, 6, {"batch": 4321}, {"rewards": {"track_lin_vel_xy": 12.5}})
    monkeypatch.setitem(recipes.RECIPES, ("go2-walk", "sac"), recipe)
    text = help_of("train go2-walk --algo sac", capfd)
    assert re.search(r"--learner\.batch INT [^(]*\(default: 4321\)", text)
    assert re.search(r"--env\.rewards\.track-lin-vel-xy FLOAT [^(]*\(default: 12\.5\)", text)


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_speed_time_left_and_return(terminal, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    clock = iter([0.0, 20.0])
    monkeypatch.setattr("footwork.workflows.training.monitoring.monotonic", lambda: next(clock))
    with Progress(1000, 9000) as progress:
        progress.update(3000, 1.5)
    out, err = capsys.readouterr()
    assert "3,000 steps  100 steps/s  0:01:00 left  return 1.50" in err and out == ""
    assert ("━" in err) == terminal


def test_the_example_in_the_docs_gives_the_same_targets(run, monkeypatch):
    monkeypatch.chdir(run)
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/policy-file.md").read_text("utf-8"), re.S)[1]
    names = {}
    exec(example, names)
    policy = footwork.PolicyFile("policy.onnx")
    targets = [policy(names["readings"])[0].tolist() for _ in range(50)]
    assert list(names["targets"].values()) == targets[-1] != targets[0]
    assert list(names["targets"]) == list(policy.info.joint_names)
