from dataclasses import asdict

from pydantic import Field

from footwork.cli.output import report
from footwork.cli.run_flags import RunOptions, parse_run
from footwork.workflows.finetuning import finetune_with


class Finetune(RunOptions):
    """Learn a bounded correction on the frozen --base, export it, and score the base with it and without."""

    episodes: int = Field(200, ge=0, le=1_000_000)
    """For each of the two scores; 0 leaves them out."""


def run(args: list[str]) -> None:
    options, settings = parse_run("finetune", Finetune, args, example="so101-pick", residual=True)
    done = finetune_with(settings, options.out, resume=options.resume, episodes=options.episodes)
    values = asdict(done)
    lines = [f"Trained for {done.steps:,} steps in {done.seconds:.0f} s. The residual is {done.policy}"]
    for name, rate in (("before", done.before), ("after", done.after)):
        if rate and rate.interval:
            values[name] = {"success_rate": rate.mean, "interval": rate.interval}
            bounds = "{:.1%} to {:.1%}".format(*rate.interval)
            lines.append(
                f"  success {name:6} {rate.mean:6.1%}  (95% interval {bounds}, {done.episodes} episodes)"
            )
    report(options, values, "\n".join(lines))
