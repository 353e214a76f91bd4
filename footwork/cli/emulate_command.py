import json
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from footwork import robots
from footwork.cli.flags import FLAG, Options, parse_with, value_of, wants_help
from footwork.errors import UserError
from footwork.sim2real.drivers.registry import find_module, settings_of
from footwork.sim2real.emulator.plant import Plant, PlantSettings
from footwork.sim2real.emulator.registry import DEFAULT_PROTOCOL, GENERIC_PROTOCOL, PROTOCOLS
from footwork.sim2real.emulator.server import ProtocolServer
from footwork.sim2real.emulator.studio import CameraSettings
from footwork.workflows.emulating import Emulation, PlantStream, deploy_line, robot_source
from footwork.workflows.streaming import PORT_HELP, Viewer, destination_of

if TYPE_CHECKING:
    from footwork.workflows.rehearsing import Rehearsal


class Emulate(Options):
    """Play a robot in MuJoCo, over its real protocol. With ROBOT, --help shows that protocol's flags too.

    While it runs, type a fault, a button of the remote, push, push=SIZE or quit, and then Enter.
    """

    positional = "robot"
    robot: str = Field(
        description=f"{', '.join(robots.ROBOTS)}, an imported robot's folder, or that of a run which has one."
    )
    protocol: str | None = Field(
        None,
        description=f"{', '.join(PROTOCOLS)}, FILE.py or MODULE. "
        f"By default the robot's own, or else {GENERIC_PROTOCOL}.",
    )
    task: str | None = None
    """Play this task's scene, and judge a policy's episode in it: a name, or FILE.py:FUNCTION. The --env
    flags of `footwork train` change it."""
    policy: str | None = None
    """The policy for the printed `deploy` command. Its task is played, with the settings of its training."""
    command: tuple[float, ...] | None = None
    """The task's command for that episode, in place of a random one."""
    tracker: Literal["perfect", "markers"] = "perfect"
    """Serve the true poses of the task's objects, or draw markers on them for `deploy` to find."""
    seconds: PositiveFloat | None = None
    """How long to run, in simulated seconds. By default, until Ctrl-C."""
    fault: tuple[str, ...] = ()
    """Faults to act out, such as tilt or overheat."""
    fault_at: NonNegativeFloat = 8.0
    """The seconds from the start of the ramp to those faults."""
    trace: Path | None = None
    """Write the true motion to this .npz file, at 100 Hz."""
    lockstep: bool = False
    """Wait for each command of `footwork deploy --lockstep`, in place of keeping real time."""
    viewer: Viewer | None = None
    """Watch the robot live, in Rerun's window or in a browser. A stuck viewer delays nothing."""
    viewer_port: int | None = Field(None, description=PORT_HELP)


def run(args: list[str]) -> None:
    """Run `footwork emulate`."""
    args = [re.sub(r"^--front(?==|$)", "--protocol", word) for word in args]  # its released name
    args, env_args = _env_flags_apart(args)
    modules = _protocol_module(args)
    options, (physical, cameras, settings) = parse_with(
        "emulate", Emulate, [PlantSettings, CameraSettings, *map(settings_of, modules)], args
    )
    furnish = partial(modules[0].furnish, settings) if hasattr(modules[0], "furnish") else None
    source = robot_source(options.robot)
    if (options.task or options.policy) and "scene" in settings.model_fields_set:
        raise UserError("a task brings its own scene; leave out --scene, and see --tracker for markers")
    rehearsal = _rehearsal(options, source, physical, env_args)
    plant = rehearsal.plant if rehearsal else Plant(robots.load(source), physical, furnish)
    if hasattr(modules[0], "adapt_plant"):
        modules[0].adapt_plant(settings, plant)
    destination = destination_of(options.viewer, options.viewer_port)

    def serve(robot: ProtocolServer) -> ProtocolServer:
        return rehearsal.serve(robot, cameras) if rehearsal else robot

    # The viewer comes first, so that a driver never finds a robot that does not answer yet.
    with (
        PlantStream(plant, destination) if destination else nullcontext() as stream,
        closing(serve(modules[0].create(settings, plant))) as server,
    ):
        emulation = Emulation(
            plant,
            server,
            lockstep=options.lockstep,
            faults=options.fault,
            fault_at_s=options.fault_at,
            trace=options.trace,
            stream=stream,
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: emulation.tell("quit"))
        threading.Thread(target=_read_words, args=(emulation.tell,), daemon=True).start()
        if rehearsal:
            hint = rehearsal.deploy_line(server, options.lockstep)
        else:
            hint = deploy_line(plant.robot, source, server, options.lockstep)
        words = ", ".join(emulation.words)
        name = plant.robot.name if Path(options.robot).is_dir() else options.robot
        ready = f"Playing the {name}. In another terminal: {hint}\nHere you can type: {words}"
        first = {"deploy": dict(server.deploy_flags), "deploy_line": hint}
        if rehearsal and (instruction := rehearsal.plant.instruction):
            first["instruction"], ready = instruction, f"{ready}\nThe task is: {instruction}"
        # With --json there are two lines: one now, and one at the end.
        print(json.dumps(first) if options.as_json else ready, flush=True)
        result = emulation.run(options.seconds)
    text = "Played {seconds:.1f} s in {wall_seconds:.1f} s, and took {commands} commands".format(**result)
    text += f"\n{rehearsal.in_words(result)}" if rehearsal else ""
    print(json.dumps(result, default=str) if options.as_json else text)


def _env_flags_apart(args: list[str]) -> tuple[list[str], list[str]]:
    """The other words, and the --env flags with their values, which only the task can make sense of."""
    groups: tuple[list[str], list[str]] = [], []
    is_env = False
    for word in args:
        is_env = word.startswith("--env.") if FLAG.match(word) else is_env
        groups[is_env].append(word)
    return groups


def _rehearsal(
    options: Emulate, robot: str, physical: PlantSettings, env_args: list[str]
) -> "Rehearsal | None":
    if not (options.task or options.policy):
        if env_args or options.model_fields_set & {"command", "tracker"}:
            raise UserError("--command, --tracker and the --env flags are for a task; name one with --task")
        return None
    from footwork.cli.task_flags import env_changes
    from footwork.workflows.rehearsing import Choice, Rehearsal  # only a task needs torch

    choice = Choice(options.task, options.policy, robot)
    task = choice.make(env_changes("emulate", Options, env_args, choice.settings), physical.seed)
    by_markers = options.tracker == "markers"
    return Rehearsal(task, choice.policy_for(task), physical, command=options.command, by_markers=by_markers)


def _protocol_module(args: list[str]) -> list[ModuleType]:
    """The one that is named, or else the robot's. Only --help can do without one."""
    default = next((DEFAULT_PROTOCOL[word] for word in args if word in DEFAULT_PROTOCOL), None)
    if name := value_of("--protocol", args) or default:
        if not hasattr(module := find_module("protocol", name, PROTOCOLS), "create"):
            raise UserError(f"{name} offers no protocol server; give it `create(settings, plant)`")
        return [module]
    if wants_help(args) and args[0].startswith("-"):
        return []
    if not args:
        raise UserError(
            f"`footwork emulate` needs a robot; choose from: {', '.join(robots.ROBOTS)}, or a folder"
        )
    return [find_module("protocol", GENERIC_PROTOCOL, PROTOCOLS)]


def _read_words(tell: Callable[[str], None]) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])  # in the background, fail and do not suspend
    with suppress(OSError, ValueError, AttributeError):
        # Not through sys.stdin, whose lock this thread would hold as Python exits.
        while typed := os.read(sys.stdin.fileno(), 1024):
            for word in typed.decode(errors="replace").split():
                tell(word)
