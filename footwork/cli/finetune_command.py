"""`footwork finetune`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic.fields import FieldInfo

from footwork import robots
from footwork.cli.flags import Fields, fields_of, parse, report, value_of, wants_help
from footwork.cli.task_flags import has_env_flags
from footwork.cli.train_command import RunOptions, parse_run
from footwork.errors import UserError
from footwork.policies import distributed
from footwork.policies.bases.opening import SHIPPED_TASK
from footwork.tasks import registry
from footwork.workflows.vla.finetune import finetune, finetune_with, method_of
from footwork.workflows.vla.gains import Finetuned
from footwork.workflows.vla.settings import TuningSettings
from footwork.workflows.vla.tuning import stored


class Finetune(RunOptions):
    """Improve --base in simulation, export the result, and score the base before and after.

    Name a --method to see its own flags here.
    """

    method: Literal["residual", "flow", "dagger"] | None = None
    """residual, the default, corrects a frozen base of any kind. The others train the built-in VLA's own
    weights into one new base file: flow by PPO on the reward, and dagger from a teacher or from takeovers."""
    episodes: int = Field(200, ge=0, le=1_000_000)
    """Episodes for each of the two scores; 0 leaves them out."""


def run(args: list[str]) -> None:
    """Run `footwork finetune`."""
    out, file = (value_of(flag, args) for flag in ("--out", "--settings"))
    method = method_of(value_of("--method", args), out, "--resume" in args, file)
    if method == "residual":
        options, settings = parse_run("finetune", Finetune, args, example=SHIPPED_TASK, residual=True)
        done = finetune_with(settings, options.out, resume=options.resume, episodes=options.episodes)
    else:
        options, changes = parse_tuning(args)
        shared = options.model_dump(include={"task", "out", "resume", "settings", "episodes"})
        done = finetune(**shared, method=method, **changes)
    if distributed.is_first():
        what = "residual" if method == "residual" else "base"
        lines = [f"Trained for {done.steps:,} steps in {done.seconds:.0f} s. The {what} is {done.policy}"]
        values = _described(done, lines)
        for name, result in done.more.items():
            lines += [f"On {name}:"] * bool(done.episodes)
            values["more"][name] = _described(result, lines)
        report(options, values, "\n".join(lines))


def parse_tuning(args: list[str]) -> tuple[Finetune, dict[str, Any]]:
    """Parse the options of flow or dagger, and the changes to their settings and the task's."""
    own = fields_of(TuningSettings())
    options, first = parse("finetune", Finetune, args, own, partial=True)
    if options.preset:
        raise UserError("--preset is for --method residual; leave it out")
    before = stored(options.out, options.resume, options.settings)
    task = registry.named(options.task) if options.task else before.get("task", SHIPPED_TASK)
    robot: Path | str | None = first.get("robot") or before.get("robot")
    env = {}
    if wants_help(args) or has_env_flags(args):
        env["env"] = FieldInfo(), registry.default_settings(task, robots.located(robot) if robot else None)
    return parse("finetune", Finetune, args, Fields(own | env, *own.models))


def _described(done: Finetuned, lines: list[str]) -> dict[str, Any]:
    """The scores for --json. Their text is added to `lines`."""
    values = asdict(done)
    for name, rate in (("before", done.before), ("after", done.after)):
        if rate and rate.interval:
            values[name] = {"success_rate": rate.mean, "interval": rate.interval}
            bounds = "{:.1%} to {:.1%}".format(*rate.interval)
            lines.append(
                f"  success {name:6} {rate.mean:6.1%}  (95% interval {bounds}, {done.episodes} episodes)"
            )
    for name, gain in (("gain", done.gain), ("return_gain", done.return_gain)):
        values[name] = gain and gain._asdict()
    lines += [done.verdict] * bool(done.episodes)
    return values | {"helped": done.helped}
