"""`footwork play`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat

from footwork.cli.flags import report
from footwork.cli.task_flags import BaseOptions, PolicyOptions, env_changes, has_env_flags, parse_before_env
from footwork.errors import UserError
from footwork.formats.recording import SUFFIX
from footwork.sim2real.runtime.link import BLEND_S
from footwork.workflows.streaming import PORT_HELP


class Play(BaseOptions, PolicyOptions):
    """Run a policy in real time, to watch, steer and push it. The --env flags of `footwork train` work too.

    Hold w, s, a, d, q or e to move, and 1 to 9 set the speed; c keeps the command, z stops, and t gives the
    task's random commands. The arrows and p push, r resets, the space bar pauses, and x quits.

    For a base policy, alone or under a residual, press i, type an instruction and press Enter. With --task,
    POLICY may be a base of any kind, as in `footwork eval`.

    Several POLICYs take turns in the first one's task: n switches to the next, and g and then a number to
    that one. With --recover, u gets the robot up after a fall.
    """

    more_positional = "others"
    policy: str
    """A policy file, a task's name, hf://OWNER/NAME, or a run's folder, whose newest checkpoint is followed
    as it trains."""
    others: tuple[str, ...] = ()
    """Further policies, which can take over from the first."""
    recover: str | None = None
    """A get-up policy. A robot that falls then lies there until you ask for it."""
    blend: float = BLEND_S
    """The seconds over which gains and targets are blended at a switch."""
    viewer: Literal["auto", "rerun", "web", "mujoco", "none"] = "auto"
    """Rerun's window, Rerun in a browser, or MuJoCo's window. auto is rerun, or web with no display."""
    viewer_port: int | None = Field(None, description=PORT_HELP)
    gamepad: bool = False
    """Steer with a gamepad that is plugged into this computer."""
    command: tuple[float, ...] | None = None
    """Hold this command while no key is down: a value for each of the task's commands, in their order."""
    push: float = Field(0.5, gt=0, le=20)
    """The size of a push: its impulse over the robot's mass, in m/s."""
    speed: float = Field(1.0, ge=0.01, le=1000)
    """The pace, as a multiple of real time; 0.25 is slow motion."""
    seconds: PositiveFloat | None = None
    """How long to run, in simulated seconds. By default, until you quit."""
    save: Path | None = None
    """Write the whole stream to this .rrd file. No viewer opens unless --viewer names one."""
    record: Path | None = None
    """Write the last 60 s to this .rollout file, of which `footwork replay` can make a video."""
    backend: str = "mujoco"
    """The simulator; `footwork list` names them."""


def run(args: list[str]) -> None:
    """Run `footwork play`."""
    options, has_env = parse_before_env("play", Play, args), has_env_flags(args)
    if options.record and options.record.suffix != SUFFIX:
        raise UserError(f"recordings are known by their suffix; make {options.record} end in {SUFFIX}")
    if Path(options.policy).suffix in (SUFFIX, ".mcap", ".csv", ".npz") and Path(options.policy).is_file():
        raise UserError(f"{options.policy} is not a policy; watch it with `footwork replay`")
    from footwork.workflows.loading import task_settings
    from footwork.workflows.playing import check_viewer, play_live
    from footwork.workflows.playing_checkpoints import PolicySource

    check_viewer(options.viewer, options.viewer_port, options.save)  # before any wait for a checkpoint
    env = {} if options.instruction is None else {"instruction": options.instruction}
    with PolicySource(options.policy, options.task, options.robot, options.base_changes) as source:
        if has_env or env:
            env = env_changes(
                "play", Play, args, task_settings(source.first, options.task, options.robot), env
            )
        flags = options.model_dump(exclude={"as_json", "policy", "others", "record"})
        played = play_live([source, *options.others], env=env, base_settings=options.base_changes, **flags)
    if options.record:
        played.recording.save(options.record)
    values = {name: x for name, x in vars(played).items() if name != "recording"}
    text = f"Played {played.seconds:.1f} s in {played.wall_seconds:.1f} s"
    text += "".join(
        f", {name}: {values[name]}"
        for name in ("falls", "pushes", "checkpoints", "switches", "recoveries")
        if values[name]
    )
    if files := " and ".join(str(path) for path in (options.save, options.record) if path):
        text += f". Wrote {files}"
    report(options, values | {"save": options.save, "record": options.record}, text)
