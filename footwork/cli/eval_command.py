"""`footwork eval`."""

from pydantic import Field

from footwork.cli.flags import report
from footwork.cli.task_flags import PolicyOptions, parse_with_env


class Eval(PolicyOptions):
    """Score a policy file in simulation. The --env flags of `footwork train` change the task here too."""

    episodes: int = Field(200, ge=1, le=1_000_000)
    """The number of episodes. Each has its own draw of the domain randomization."""
    backend: str | None = None
    """The simulator; `footwork list` names them. By default the task's own, or mujoco with --model."""


def run(args: list[str]) -> None:
    """Run `footwork eval`."""
    options, env = parse_with_env("eval", Eval, args)
    from footwork.workflows.evaluating import evaluate

    result = evaluate(**options.model_dump(exclude={"as_json"}), env=env)
    values = {
        **{name: metric.mean for name, metric in result.metrics.items()},
        "intervals": {name: metric.interval for name, metric in result.metrics.items()},
        **{name: getattr(result, name) for name in ("task", "backend", "seed", "episodes")},
    }
    lines = [f"{result.task}: {result.episodes} episodes on {result.backend}, with 95% intervals"]
    width = max(map(len, result.metrics))
    for name, (mean, interval) in result.metrics.items():
        bounds = "  {:.3f} to {:.3f}".format(*interval) if interval else ""
        lines.append(f"  {name:{width}} {mean:9.3f}{bounds}")
    report(options, values, "\n".join(lines))
