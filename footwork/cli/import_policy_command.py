"""`footwork import-policy`."""

import shlex
from dataclasses import asdict
from pathlib import Path

from footwork.cli.flags import Options, parse, report
from footwork.errors import UserError


class ImportPolicy(Options):
    """Turn another stack's walking policy into a policy file, without running any code from its files.

    It may be from unitree_rl_lab, unitree_rl_mjlab, unitree_rl_gym or Holosoma.
    """

    positional = "network"
    network: Path
    """The exported actor, as ONNX or TorchScript."""
    config: Path | None = None
    """Its YAML configuration, such as params/deploy.yaml. Without one, the ONNX metadata is read."""
    robot: str | None = None
    """The robot that it was trained for: a built-in one, or an imported robot's folder."""
    out: Path | None = None
    """The new policy file, ending in .onnx."""
    weights: Path | None = None
    """The file of an ONNX network's external data. By default, only NETWORK.data is read."""
    motors: tuple[str, ...] = ()
    """The joints in the SDK's order, with `none` for an empty slot. Built in for the G1 and the Go2."""


def run(args: list[str]) -> None:
    """Run `footwork import-policy`."""
    options, _ = parse("import-policy", ImportPolicy, args)
    if options.robot is None or options.out is None:
        raise UserError("`footwork import-policy` needs --robot and --out, as in --robot g1 --out walk.onnx")
    from footwork import robots
    from footwork.workflows.importing_policies import import_policy

    policy = import_policy(
        options.network,
        robot=options.robot,
        out=options.out,
        config=options.config,
        weights=options.weights,
        motors=options.motors,
    )
    line = ["footwork", "check", str(policy.path)]
    line += [] if options.robot in robots.ROBOTS else ["--robot", options.robot]
    report(
        options, asdict(policy) | {"path": str(policy.path)}, f"{policy}\nCheck it with: {shlex.join(line)}"
    )
