from dataclasses import asdict
from pathlib import Path

from pydantic import Field

from footwork.cli.env_flags import env_changes, without_env
from footwork.cli.flags import Options, parse
from footwork.cli.output import report
from footwork.workflows.recipes import DEMONSTRATIONS


class Demos(Options):
    """Record a scripted expert, or a policy's successes, as a LeRobot dataset. --env flags work here too."""

    positional = "task"
    task: str
    """One with cameras and instructions, such as so101-pick."""
    out: Path = Path("demos")
    """A new folder for the dataset."""
    episodes: int = Field(DEMONSTRATIONS, ge=1, le=1_000_000)
    """Successful ones. The others are dropped."""
    policy: str | None = None
    """A policy file, a run's folder or a task's name, in place of the expert."""
    base: str | None = None
    """For a residual whose base is not beside it."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes everything that is drawn."""
    image_size: int = Field(64, ge=16, le=512)
    """The side of each camera's square image."""


def run(args: list[str]) -> None:
    options, _ = parse("demos", Demos, without_env(args))
    from footwork.tasks import registry
    from footwork.workflows.demonstrating import demonstrate

    env = env_changes("demos", Demos, args, registry.entry(options.task).settings)
    done = demonstrate(**options.model_dump(exclude={"as_json"}), env=env)
    text = (
        f"Wrote {done.episodes} episodes of {done.steps:,} steps, from {done.tries} tries, to {done.folder}"
    )
    report(options, asdict(done), text)
