"""`footwork demos`."""

from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from footwork import robots
from footwork.cli.flags import Options, parse, report, wants_help
from footwork.cli.task_flags import env_changes, is_task
from footwork.formats.dataset.layout import VERSION, Version
from footwork.tasks import registry
from footwork.workflows.vla.demos import DEMONSTRATIONS, demonstrate


class Demos(Options):
    """Record a scripted expert, or a policy's successes, as a LeRobot dataset. --env flags work here too."""

    positional = "task"
    task: str
    """One with cameras and instructions: a name from `footwork list`, FILE.py:FUNCTION or MODULE:FUNCTION."""
    out: Path = Path("demos")
    """A new folder for the dataset."""
    episodes: int = Field(DEMONSTRATIONS, ge=1, le=1_000_000)
    """The number of successful episodes to record. The others are dropped."""
    policy: str | None = None
    """A policy file, a run's folder or a task's name, in place of the expert."""
    base: str | None = None
    """For a residual whose base policy is not beside it."""
    robot: str | None = None
    """In place of the task's own: a built-in robot, or an imported one's folder."""
    seed: int = Field(0, ge=0, lt=2**63)
    """The random seed, for start states, commands and domain randomization."""
    image_size: int = Field(64, ge=16, le=512)
    """The side of each camera's square image, in pixels."""
    dataset_version: Version = VERSION
    """The version of LeRobot's format. openpi trains on v2.1."""

    @classmethod
    def recognizes(cls, word: str) -> bool:
        return is_task(word)


def run(args: list[str]) -> None:
    """Run `footwork demos`."""
    has_env = any(word.startswith("--env.") for word in args)
    options, _ = parse("demos", Demos, args, partial=has_env and not wants_help(args))
    env = {}
    if has_env:
        robot = options.robot and robots.located(options.robot)
        env = env_changes(
            "demos", Demos, args, registry.default_settings(registry.named(options.task), robot)
        )
    done = demonstrate(**options.model_dump(exclude={"as_json"}), env=env)
    text = (
        f"Wrote {done.episodes} episodes of {done.steps:,} steps, from {done.tries} tries, to {done.folder}"
    )
    report(options, asdict(done), text)
