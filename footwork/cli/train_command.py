import os
from dataclasses import asdict

from footwork.cli.output import report
from footwork.cli.run_flags import RunOptions, parse_run
from footwork.workflows.training import train_with


class Train(RunOptions):
    """Train a task and export its policy file. Name the task, and --algo, to see their own defaults here."""


def run(args: list[str]) -> None:
    options, settings = parse_run("train", Train, args, example="go2-walk")
    trained = train_with(settings, options.out, resume=options.resume)
    text = f"Trained for {trained.steps:,} steps in {trained.seconds:.0f} s. The policy is {trained.policy}"
    if os.environ.get("RANK", "0") == "0":
        report(options, asdict(trained), text)
