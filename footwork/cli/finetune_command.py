"""`footwork finetune`."""

from dataclasses import asdict

from pydantic import Field

from footwork.cli.flags import report
from footwork.cli.train_command import RunOptions, parse_run
from footwork.policies.bases.opening import SHIPPED_TASK
from footwork.workflows.vla.finetune import finetune_with, is_first_rank


class Finetune(RunOptions):
    """Train a bounded residual on the frozen --base, export it, and score the base with it and without."""

    episodes: int = Field(200, ge=0, le=1_000_000)
    """Episodes for each of the two scores; 0 leaves them out."""


def run(args: list[str]) -> None:
    """Run `footwork finetune`."""
    options, settings = parse_run("finetune", Finetune, args, example=SHIPPED_TASK, residual=True)
    done = finetune_with(settings, options.out, resume=options.resume, episodes=options.episodes)
    if not is_first_rank():
        return
    values = asdict(done)
    lines = [f"Trained for {done.steps:,} steps in {done.seconds:.0f} s. The residual is {done.policy}"]
    for name, rate in (("before", done.before), ("after", done.after)):
        if rate and rate.interval:
            values[name] = {"success_rate": rate.mean, "interval": rate.interval}
            bounds = "{:.1%} to {:.1%}".format(*rate.interval)
            lines.append(
                f"  success {name:6} {rate.mean:6.1%}  (95% interval {bounds}, {done.episodes} episodes)"
            )
    for name, gain in (("gain", done.gain), ("return_gain", done.return_gain)):
        values[name] = gain and gain._asdict()
    values["helped"] = done.helped
    lines += [done.verdict] * bool(done.episodes)
    report(options, values, "\n".join(lines))
