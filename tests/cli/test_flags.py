"""The parser: spellings, argument order, old names and help."""

import re
import shlex
from pathlib import Path

import pytest

from footwork import renaming
from footwork.cli.dispatch import COMMANDS
from footwork.cli.eval_command import Eval
from footwork.cli.flags import Options, fields_of, parse, parse_with, value_of
from footwork.cli.replay_command import Replay
from footwork.cli.task_flags import parse_with_env
from footwork.cli.train_command import Train, parse_run
from footwork.errors import UserError
from footwork.formats.settings import Settings
from footwork.policies import ALGOS
from footwork.retired.flags import without_env
from footwork.sim2real.drivers.registry import DRIVERS
from footwork.sim2real.emulator.registry import PROTOCOLS
from footwork.tasks.registry import TASKS
from tests.cli.test_commands import help_of
from tests.frozen.surface import parser_of


class Copy(Options):
    """Copy 100% of a file."""

    positional = "file"
    file: str
    """What to copy."""
    dry_run: bool = False
    """Write nothing."""
    offset: tuple[float, ...] = ()
    """From 5% on."""
    names: tuple[str, ...] = ()
    axis: str | None = "x"


class Link(Settings):
    baud_rate: int = 9600


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("a --dry_run --axis=None", {"dry_run": True, "axis": None}),
        ("--dry-run a --axis -x", {"dry_run": True, "axis": "-x"}),
        ("--offset -1 -.5 -2e-3 a", {"offset": (-1, -0.5, -0.002)}),
        ("--offset=1 2 a --names b c", {"offset": (1, 2), "names": ("b", "c")}),
        ("--names b c a --offset 1 2", {"offset": (1, 2), "names": ("b", "c")}),
        ("--axis y --axis z --names b -- a", {"axis": "z", "names": ("b",)}),
        ("--axis '-- y z' a", {"axis": "-- y z"}),
        ("--axis=--y=1 a", {"axis": "--y=1"}),
    ],
)
def test_every_spelling_and_order(line, expected):
    assert parse("copy", Copy, shlex.split(line))[0] == Copy(file="a", **expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--offset 1 2", "needs FILE"),
        ("--names b", "needs FILE"),
        ("a --axis --dry-run", "--axis needs a value"),
        ("a --dry-run True", "unexpected argument 'True'"),
        ("a --dry", "unknown flag --dry"),
        ("a -n b", "unknown flag -n"),
        ("a --offset 1 far", "--offset cannot be '1 far'"),
        ("a --axis ''", "--axis is empty"),
    ],
)
def test_a_mistake_is_named(line, message):
    with pytest.raises(UserError, match=message):
        parse("copy", Copy, shlex.split(line))


OWN_TASK = """
from footwork.tasks import registry

def make():
    return registry.make("so101-reach")
"""


@pytest.mark.parametrize(
    "task", ["go2-walk", "gym:Pendulum-v1", "isaaclab:Isaac-Ant-v0", "ordered.py:make", "ordered:make"]
)
@pytest.mark.parametrize(
    "line",
    [
        "--seed 1 {} --learner.network.hidden-sizes 8 8 --device cuda:0",
        "--device cuda:0 --seed=1 --learner.network.hidden-sizes 8 8 {}",
        "--learner.network.widths 8 8 --learner.gamma 0.9 {} --device cuda:0 --seed 1",
    ],
)
def test_every_kind_of_task_may_come_anywhere(task, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("ordered.py").write_text(OWN_TASK)
    _, settings = parse_run("train", Train, ["--algo", "ppo", *line.format(task).split()], example="")
    assert (settings.task, settings.seed, settings.device) == (task, 1, "cuda:0")
    assert settings.learner.network.hidden_sizes == (8, 8)


def test_a_policy_or_a_task_may_follow_flags_with_several_values():
    options, env = parse_with_env("eval", Eval, ["--env.rewards.speed", "2", "go2-walk", "--seed", "3"])
    assert (options.policy, options.seed, env) == ("go2-walk", 3, {"rewards.track_lin_vel_xy": "2"})
    options, _ = parse_with_env("replay", Replay, ["--command", "1", "0", "-1", "runs/a"])
    assert (options.policy, options.command) == ("runs/a", (1, 0, -1))
    assert without_env(["--env.a", "1", "2", "my.py:make", "--env.b", "walk", "--seed", "1"]) == [
        "my.py:make",
        "--seed",
        "1",
    ]


def test_old_flags_reach_renamed_settings_and_are_never_shown(monkeypatch, capfd):
    old = {Link: {"speed": "baud_rate"}, Copy: {"pretend": "dry_run"}}
    monkeypatch.setattr(renaming, "_members", lambda cls: next((old[x] for x in cls.__mro__ if x in old), {}))
    options, (link,) = parse_with("copy", Copy, [Link], ["--pretend", "a", "--speed", "300"])
    assert options.dry_run and link.baud_rate == 300
    assert parse("copy", Copy, ["a", "--speed=300"], fields_of(Link()))[1] == {"baud_rate": "300"}
    with pytest.raises(UserError, match="--sped; `footwork copy --help`"):
        parse_with("copy", Copy, [Link], ["a", "--sped", "300"])
    with pytest.raises(SystemExit):
        parse_with("copy", Copy, [Link], ["-h"])
    shown = capfd.readouterr().out
    assert "--baud-rate INT" in shown and "From 5% on." in shown and not re.search("speed|pretend", shown)


def test_one_flag_is_read_before_the_others():
    assert value_of("--driver", ["a", "--driver", "x", "--auto", "--driver=y"]) == "y"
    assert value_of("--driver", ["a", "--driver", "--auto"]) is None


LINES = [
    *COMMANDS,
    *(f"train {task}" for task in (*TASKS, "gym:Pendulum-v1", "isaaclab:Isaac-Ant-v0")),
    *(f"train go2-walk --algo {algo}" for algo in ALGOS),
    *(f"deploy --driver {driver}" for driver in DRIVERS),
    *(f"emulate --front {front}" for front in PROTOCOLS),
]


@pytest.mark.parametrize("line", LINES)
def test_every_flag_has_help(line, capfd):
    _, options, fields = parser_of(f"footwork {line}")
    assert not [key for key, (field, _) in fields.leaves() if not field.description]
    shown, unflagged = help_of(line, capfd), (options.positional, options.more_positional)
    assert all(f"--{key.replace('_', '-')} " in shown for key, _ in fields.leaves() if key not in unflagged)
