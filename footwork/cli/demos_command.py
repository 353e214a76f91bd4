"""`footwork demos`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from footwork import robots
from footwork.cli.flags import report
from footwork.cli.task_flags import BaseOptions, env_changes, has_env_flags, is_task, parse_before_env
from footwork.errors import UserError, require_posix
from footwork.formats.dataset.layout import VERSION, Version
from footwork.formats.settings.overrides import flag
from footwork.tasks import registry
from footwork.workflows.streaming import PORT_HELP
from footwork.workflows.vla.demos import DEMONSTRATIONS, Observations, demonstrate

_TELEOP_ONLY = {"teleop", "resume", "port", "calibration", "viewer", "viewer_port"}


class Demos(BaseOptions):
    """Record a scripted expert, a policy's successes or you, as a LeRobot dataset. --env flags work too."""

    positional = "task"
    task: str
    """One with cameras and instructions: a name from `footwork list`, FILE.py:FUNCTION or MODULE:FUNCTION.
    Or gym:ID, with --policy."""
    out: Path = Path("demos")
    """A new folder for the dataset."""
    episodes: int = Field(DEMONSTRATIONS, ge=1, le=1_000_000)
    """The number of successful episodes to record. The others are dropped."""
    policy: str | None = None
    """A policy file, a run's folder, a task's name or a base policy of any kind, in place of the expert."""
    base: str | None = None
    """For a residual whose base policy is not beside it."""
    robot: str | None = None
    """In place of the task's own: a built-in robot, or an imported one's folder."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The random seed, for start states, commands and domain randomization."""
    image_size: int = Field(64, ge=16, le=512)
    """The side of each camera's square image, in pixels."""
    observations: Observations = "cameras"
    """What is recorded beside the joints. objects is the tracker's poses, as LeRobot's environment state."""
    takeovers: float | None = Field(None, gt=0, le=100)
    """Let the task's expert supervise --policy, and take over where a joint's targets differ by this fraction
    of its action scale, such as 0.3. Failures are kept too, and the column `intervention` says who drove."""
    dataset_version: Version = VERSION
    """The version of LeRobot's format. openpi trains on v2.1."""
    teleop: Literal["keyboard", "gamepad", "leader"] | None = None
    """Drive the arm yourself, in real time. leader is an SO-101 leader arm. It lists the keys."""
    resume: bool = False
    """With --teleop, go on with the session whose journal is beside --out, and write its dataset anew."""
    port: str | None = None
    """The leader arm's serial port, such as /dev/ttyACM1."""
    calibration: Path | None = None
    """The file that lerobot-calibrate wrote for the leader arm."""
    viewer: Literal["auto", "rerun", "web", "none"] = "auto"
    """With --teleop, where to watch. auto is Rerun's window, or web with no display."""
    viewer_port: int | None = Field(None, description=PORT_HELP)

    @classmethod
    def recognizes(cls, word: str) -> bool:
        return is_task(word)


def run(args: list[str]) -> None:
    """Run `footwork demos`."""
    options, has_env = parse_before_env("demos", Demos, args), has_env_flags(args)
    env = {}
    if has_env and registry.is_external(options.task):
        from footwork.tasks.adapters.external import default_settings  # Gymnasium is slow to import

        env = env_changes("demos", Demos, args, default_settings(options.task))
    elif has_env:
        robot = options.robot and robots.located(options.robot)
        env = env_changes(
            "demos", Demos, args, registry.default_settings(registry.named(options.task), robot)
        )
    if options.teleop:
        _teleoperate(options, env)
        return
    if strays := sorted(options.model_fields_set & _TELEOP_ONLY):
        raise UserError(f"{flag(strays[0])} is for teleoperation; add --teleop, or leave it out")
    done = demonstrate(
        **options.model_dump(exclude={"as_json", *_TELEOP_ONLY}), env=env, base_settings=options.base_changes
    )
    text = _wrote(done.episodes, done.steps, done.tries, done.folder)
    text += f". The expert drove {done.expert_steps:,} of those steps" * bool(options.takeovers)
    report(options, asdict(done), text)


def _wrote(episodes: int, steps: int, tries: int, folder: Path | None) -> str:
    return f"Wrote {episodes} episodes of {steps:,} steps in all, from {tries} tries, to {folder}"


def _teleoperate(options: Demos, env: dict[str, Any]) -> None:
    require_posix("teleoperation")
    from footwork.workflows.teleoperation import teleoperate  # which loads Rerun

    shared = {"task", "out", "episodes", "robot", "seed", "image_size", "dataset_version", *_TELEOP_ONLY}
    if strays := sorted(options.model_fields_set - shared - {"as_json"}):
        raise UserError(f"with --teleop you drive the arm yourself; leave out {flag(strays[0])}")
    done = teleoperate(**options.model_dump(include=shared), env=env)
    wrote = _wrote(done.episodes, done.steps, done.tries, done.folder)
    lines = [wrote if done.folder else "No episode was kept, so there is no dataset"]
    if done.journal:
        unfinished = f", with an unfinished episode of {done.unfinished_steps} steps" * bool(
            done.unfinished_steps
        )
        lines.append(f"The session is in {done.journal}{unfinished}. To go on with it, add --resume")
    report(options, asdict(done), "\n".join(lines))
