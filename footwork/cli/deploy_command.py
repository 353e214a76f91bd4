import importlib
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from pydantic import Field, PositiveFloat

from footwork.cli.dispatch import drop_unwritable_output
from footwork.cli.flags import Options, parse_with, report, value_of, wants_help
from footwork.errors import UserError
from footwork.formats.policy_file import STANDARD_INPUTS, PolicyFile, PolicyInfo
from footwork.sim2real.drivers.registry import (
    DRIVERS,
    INPUTS,
    available,
    create_driver,
    find_module,
    settings_of,
)
from footwork.sim2real.runtime.commands import has_terminal
from footwork.sim2real.runtime.inputs import CommandSource, InputSource, Script
from footwork.sim2real.runtime.link import BLEND_S, RECOVER_S
from footwork.workflows.deploying import deploy, open_policies, with_all_commands
from footwork.workflows.streaming import PORT_HELP, Viewer


class Deploy(Options):
    """Run a policy file or a base file on a robot. With --driver NAME, --help shows that driver's flags too.

    Enter ramps to the start pose, and Enter again starts the policy. x or Ctrl-C stops in order. The space
    bar or a second Ctrl-C is the emergency stop. Hold w, s, a, d, q or e to move; 1 to 9 set the speed,
    or play one of several clips.

    Of several POLICYs, the first starts. n switches to the next, and g and then a number to that one.
    With --recover, u gets the robot up after a fall.
    """

    positional, more_positional = "policy", "others"
    policy: str
    """A policy file, a run's folder, a task's name for its shipped policy, or hf://OWNER/NAME@COMMIT."""
    others: tuple[str, ...] = ()
    """Further policies, which can take over from the first."""
    recover: str | None = None
    """A get-up policy. A fall then only damps the robot, and this runs when you ask for it."""
    recover_seconds: float = RECOVER_S
    """Damp the robot again if it does not stand after this long."""
    blend: float = BLEND_S
    """The seconds over which gains and targets are blended at a switch."""
    driver: str | None = Field(
        None, description=f"How to reach the robot: {', '.join(DRIVERS)}, FILE.py or MODULE."
    )
    dry_run: bool = False
    """Read and compute, but send nothing."""
    commands: Literal["keyboard", "driver"] | None = None
    """The source of commands; driver is the remote or a topic. By default the keyboard, in a terminal."""
    command: tuple[float, ...] | None = None
    """Hold this command, with a value for each of the policy's commands, or several such in turn."""
    each: PositiveFloat = 5.0
    """The seconds for each of several commands."""
    auto: bool = False
    """Ramp and start the policy without waiting to be asked."""
    seconds: PositiveFloat | None = None
    """Stop in order when the policy has run for this long. With --auto, by default after its one clip."""
    excite: float = 0.0
    """Add sines of at most this many rad to each target, for system identification. Try 0.1."""
    log: Path | None = None
    """The .mcap file to write. By default a new one in logs/."""
    lockstep: bool = False
    """Share a simulated clock with `footwork emulate --lockstep`."""
    patience: PositiveFloat | None = None
    """For an emulator on a busy computer: the seconds to wait for a state, or for the policy."""
    viewer: Viewer | None = None
    """Watch the robot live, in Rerun's window or in a browser. A stuck viewer delays nothing."""
    viewer_port: int | None = Field(None, description=PORT_HELP)


def run(args: list[str]) -> int:
    """Run `footwork deploy`. The exit status is 1 after a fault."""
    name = value_of("--driver", args)
    if name is None and not wants_help(args):
        names = ", ".join(available("driver", DRIVERS))
        raise UserError(f"`footwork deploy` needs --driver; choose from: {names}, or give FILE.py or MODULE")
    modules = [] if name is None else [find_module("driver", name, DRIVERS)]
    modules += map(importlib.import_module, INPUTS)
    options, settings = parse_with("deploy", Deploy, [settings_of(module) for module in modules], args)
    files = open_policies([options.policy, *options.others], options.recover)
    result = deploy(
        files[: 1 + len(options.others)],
        create_driver(modules[0], settings[0], files[0].info),
        recover=None if options.recover is None else files[-1],
        recover_s=options.recover_seconds,
        blend_s=options.blend,
        commands=_commands(options, with_all_commands(files)),
        inputs=[x for module, own in zip(modules[1:], settings[1:]) for x in _inputs(module, own, files)],
        patience_s=options.patience,
        keys=True,
        status=True,
        viewer=options.viewer,
        viewer_port=options.viewer_port,
        **options.model_dump(include={"log", "dry_run", "auto", "seconds", "excite", "lockstep"}),
    )
    ending = f"Stopped by {result.fault} ({result.detail})" if result.fault else "Stopped in order"
    counts = f"{result.steps} steps, {result.late_steps} of them late"
    counts += f". Recoveries: {result.recoveries}" * bool(result.recoveries)
    lines = [f"{ending}, after {counts}. Log: {result.log}"]
    if options.excite and not options.dry_run:
        lines.append(f"To fit the simulation to it: footwork identify {result.log}")
    with suppress(OSError):  # the exit status must say how the robot stopped, even if the output is gone
        report(options, result._asdict(), "\n".join(lines))
    drop_unwritable_output()
    return 1 if result.fault else 0


def _inputs(module: ModuleType, settings: Any, files: list[PolicyFile]) -> list[InputSource]:
    """A module's sources, for the one policy that needs more than the robot's own sensors."""
    needy = [file for file in files if set(file.inputs) - set(STANDARD_INPUTS)]
    if len(needy) > 1:
        raise UserError(
            f"{needy[0].name} and {needy[1].name} both need inputs that the driver does not read; "
            "run each alone, or give their sources from Python"
        )
    return list(module.create(settings, (needy or files)[0]))


def _commands(options: Deploy, info: PolicyInfo) -> CommandSource | Literal["keyboard"] | None:
    if options.command is None:
        by_keys = options.commands == "keyboard" or (options.commands is None and has_terminal())
        return "keyboard" if by_keys else None
    size, values = len(info.commands), options.command
    if options.commands:
        raise UserError("--command and --commands are two sources of commands; give one")
    if not size:
        raise UserError(f"{info.task} has no commands; leave out --command")
    if not values or len(values) % size:
        names = " ".join(command.name for command in info.commands)
        raise UserError(f"--command has {len(values)} values; give {names}, once or several times over")
    return Script([values[i : i + size] for i in range(0, len(values), size)], options.each)
