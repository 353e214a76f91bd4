"""`footwork eval`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from footwork.cli.flags import FLAG, report
from footwork.cli.task_flags import BaseOptions, PolicyOptions, parse_with_env
from footwork.errors import UserError
from footwork.formats.locating import BASE_NAME, POLICY_NAME, SHIPPED

if TYPE_CHECKING:
    from footwork.sim2real.intervals import Estimate
    from footwork.sim2real.scoring import Evaluation
    from footwork.workflows.evaluating import Comparison


class Eval(BaseOptions, PolicyOptions):
    """Score a policy file in simulation. The --env flags of `footwork train` change the task here too.

    With several POLICYs, all run the same episodes of the first one's task, and each is compared with it.
    With --task, POLICY may be a base of any kind: FILE.py:FUNCTION, a plain ONNX file, a LeRobot policy's
    folder or lerobot:OWNER/NAME, or ws://HOST:PORT.
    """

    episodes: int = Field(200, ge=1, le=1_000_000)
    """The number of episodes. Each has its own draw of the domain randomization."""
    backend: str | None = None
    """The simulator; `footwork list` names them. By default the task's own, or mujoco with --model."""
    command: tuple[float, ...] = ()
    """A command to hold in place of the task's random ones: one number for each of its elements."""


def run(args: list[str]) -> None:
    """Run `footwork eval`."""
    args, others = _split_off_policies(args)
    options, env = parse_with_env("eval", Eval, args)
    if "command" in options.model_fields_set and not options.command:
        raise UserError("--command needs a value; give one number for each element of the task's command")
    from footwork.workflows.evaluating import compare

    given = options.model_dump(exclude={"as_json", "policy"})
    result = compare(options.policy, *others, **given, env=env, base_settings=options.base_changes)
    first = result.evaluations[0]
    setup = {name: getattr(first, name) for name in ("task", "backend", "seed", "episodes")}
    heading = f"{first.task}: {first.episodes} episodes on {first.backend}"
    if options.command:
        heading += " under the command " + " ".join(f"{x:g}" for x in options.command)
    if not others:
        report(options, _values(first.metrics) | setup, f"{heading}, with 95% intervals\n{_list(first)}")
        return
    rows = zip(result.policies, result.evaluations, result.differences)
    policies = [_values(x.metrics) | {"policy": name, "differences": _values(d)} for name, x, d in rows]
    report(options, setup | {"policies": policies}, f"{heading}, the same for each policy\n{_table(result)}")


def _split_off_policies(args: list[str]) -> tuple[list[str], list[str]]:
    """The command line with only its first POLICY, and the other ones."""
    found, flag, values = [], "--", 0
    for index, word in enumerate(args):
        if "--" not in args[:index] and FLAG.match(word):
            flag, equals, _ = word.partition("=")
            values = len(equals)
            continue
        if flag == "--command" or flag.startswith(
            ("--env.", "--base-settings.")
        ):  # these may take any number of values
            found += [index] * (values > 0 and _looks_like_policy(word))
        elif flag in ("--", "--json") or values:
            found.append(index)
        values += 1
    if "" in (others := [args[i] for i in found[1:]]):
        raise UserError("POLICY is empty; give a value")
    if not others:
        return args, []
    return [args[found[0]], *(word for i, word in enumerate(args) if i not in found)], others


def _looks_like_policy(word: str) -> bool:
    files = (*(Path(word, x) for x in (POLICY_NAME, BASE_NAME, "checkpoints")), SHIPPED / f"{word}.onnx")
    return (
        word.endswith(".onnx")
        or word.startswith(("hf://", "ws://", "wss://"))
        or ".py:" in word
        or any(map(os.path.exists, files))
    )


def _values(metrics: dict[str, "Estimate"]) -> dict[str, Any]:
    means = {name: x.mean for name, x in metrics.items()}
    return means | {"intervals": {name: x.interval for name, x in metrics.items()}}


def _list(result: "Evaluation") -> str:
    width, lines = max(map(len, result.metrics)), []
    for name, (mean, interval) in result.metrics.items():
        bounds = "  {:.3f} to {:.3f}".format(*interval) if interval else ""
        lines.append(f"  {name:{width}} {mean:9.3f}{bounds}")
    return "\n".join(lines)


def _table(result: "Comparison") -> str:
    names = list(dict.fromkeys(name for x in result.evaluations for name in x.metrics))
    labels = [chr(ord("A") + i) if i < 26 else f"P{i + 1}" for i in range(len(result.policies))]
    columns = [["", *names]]
    for label, scores in zip(labels, (x.metrics for x in result.evaluations)):
        columns.append([label, *(f"{scores[name].mean:.3f}" if name in scores else "-" for name in names)])
    for label, changes in zip(labels[1:], result.differences[1:]):
        cells = [_difference(changes.get(name)) for name in names]
        columns += map(list, zip((f"{label} - A", ""), *cells))
    align = [str.ljust, *[str.rjust] * len(labels), *[str.rjust, str.ljust] * len(labels)]
    padded = [[pad(x, max(map(len, column))) for x in column] for pad, column in zip(align, columns)]
    return "\n".join(
        [
            *(f"  {label}: {name}" for label, name in zip(labels, result.policies)),
            "",
            *("  " + "  ".join(row).rstrip() for row in zip(*padded)),
            "",
            "Differences are paired by episode, with 95% intervals. * marks an interval that excludes zero.",
        ]
    )


def _difference(change: "Estimate | None") -> tuple[str, str]:
    if change is None or change.interval is None:
        return f"{change.mean:+.3f}" if change else "-", ""
    low, high = change.interval
    return f"{change.mean:+.3f}", f"({low:+.3f} to {high:+.3f})" + " *" * (low > 0 or high < 0)
