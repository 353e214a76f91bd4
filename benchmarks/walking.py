"""How walking policies do on their makers' models in plain MuJoCo, which no training saw.

    python benchmarks/walking.py FOLDER go2-walk=go2/scene.xml g1-walk=g1/scene.xml [--seeds 0 1 2]
    python benchmarks/walking.py FOLDER g1-walk=g1/scene.xml imported.onnx=g1/scene.xml

Each column is a task, which is trained for each seed that FOLDER lacks, or a policy file. The figures are
those of `footwork check --levels 0 --shoves 1 1.5`.
"""

import argparse
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from runs import header, row, spread, trained

from footwork.workflows.checking import check

SHOVES_M_S = (1.0, 1.5)
GAIT = {
    "touchdown_speed_m_s": ("Touchdown speed, m/s", ".2f"),
    "joint_speed_fraction": ("Fastest joint, as a fraction of its limit", ".2f"),
    "rest_ang_vel_rad_s": ("Angular speed at rest, rad/s", ".3f"),
    "cost_of_transport": ("Cost of transport", ".2f"),
}

Figures = dict[str, tuple[float, str]]
"""By its label, each figure and its format. One that a fall cut short is NaN."""


def measured(policy: Path, model: Path, shoves: tuple[float, ...] = SHOVES_M_S) -> Figures:
    result = check(policy, model=model, levels=0, shoves=shoves)
    found, nan = result.nominal, float("nan")
    errors = [x.speed_error_m_s for x in found.tracking if any(x.command)] or [nan]
    fastest = max((x for x in found.command_range if not any(x.command[1:])), key=lambda x: x.command[0])
    figures = {
        "Passes the check": (result.passed, ".0%"),
        "Speed error, m/s": (statistics.fmean(errors), ".2f"),
        "Fastest command, m/s": (fastest.command[0], ".1f"),
        "Speed under it, m/s": (fastest.actual[0] if fastest.actual else nan, ".2f"),
    }
    figures |= {label: (found.gait.get(name, nan), form) for name, (label, form) in GAIT.items()}
    for x in found.shoves:
        figures[f"Shoves of {x.speed_m_s:g} m/s survived, standing"] = (x.standing, ".0%")
        figures[f"Shoves of {x.speed_m_s:g} m/s survived, walking"] = (x.walking, ".0%")
    return figures


def cells(seeds: Sequence[Figures], labels: Iterable[str]) -> list[str]:
    return [spread((x[label][0] for x in seeds), seeds[0][label][1]) for label in labels]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("columns", nargs="+", metavar="TASK=MODEL")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    columns = {}
    for name, _, model in (x.partition("=") for x in args.columns):
        is_file = name.endswith(".onnx")
        policies = [Path(name)] if is_file else [trained(args.folder, name, x).path for x in args.seeds]
        columns[Path(name).stem] = [measured(policy, Path(model)) for policy in policies]
    header("", *columns)
    labels = list(next(iter(columns.values()))[0])
    for line in zip(labels, *(cells(seeds, labels) for seeds in columns.values())):
        row(*line)


if __name__ == "__main__":
    main()
