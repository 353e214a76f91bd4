"""`footwork replay`."""

import logging
import sys
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from footwork.cli.flags import report
from footwork.cli.task_flags import BaseOptions, PolicyOptions, parse_with_env
from footwork.errors import UserError
from footwork.formats import deploy_log
from footwork.formats.motion import check_destination, is_motion, read_motion, write_motion
from footwork.formats.recording import SUFFIX
from footwork.formats.settings.overrides import flag
from footwork.formats.video import VideoSettings

log = logging.getLogger(__name__)


class Replay(BaseOptions, PolicyOptions):
    """Watch a policy, a recording, a log or a clip in Rerun, or save it as a video.

    The --env flags of `footwork train` work too. With --task, POLICY may be a base of any kind, as in
    `footwork eval`.
    """

    policy: str
    """A policy file, a run's folder, a task's name or hf://OWNER/NAME; or a .rollout file, a .mcap log, or a
    .csv or .npz clip."""
    robot: str | None = None
    """For a clip, its robot: g1 by default. For a log or a policy file outside its run, an imported robot."""
    fps: PositiveFloat | None = None
    """A clip's frames a second. By default the file's own, or else 30."""
    human: Path | None = None
    """For a clip, the BVH or SMPL file that it was retargeted from, to draw. An .npz clip has its own."""
    unpickle: bool = False
    """Open a clip that is GMR's pickle. Only give a file that you trust."""
    save_clip: Path | None = None
    """Write this .npz or .csv clip: what the policy does, or a clip in another format. Opens no window."""
    save: Path | None = None
    """Write this .mp4 or .gif video, or .rrd file for the Rerun viewer, and open no window."""
    record: Path | None = None
    """Write this .rollout file, for `footwork replay` or your own analysis, and open no window."""
    seconds: PositiveFloat | None = None
    """How long to run; by default, the length of an episode."""
    command: tuple[float, ...] | None = None
    """Hold this command in place of random ones: a value for each of the task's commands, in their order."""
    backend: str = "mujoco"
    """The simulator; `footwork list` names them."""
    video: VideoSettings = VideoSettings()
    """For --save FILE.mp4 or FILE.gif."""


def run(args: list[str]) -> None:
    """Run `footwork replay`."""
    options, env = parse_with_env("replay", Replay, args)
    video = options.video
    if options.record and options.record.suffix != SUFFIX:
        raise UserError(f"recordings are known by their suffix; make {options.record} end in {SUFFIX}")
    if options.save_clip:
        check_destination(options.save_clip, options.policy)
    if is_motion(options.policy) and not Path(options.policy).is_dir():
        _show_clip(options, video)
        return
    if options.fps is not None:
        raise UserError("--fps is for a motion clip; leave it out, or give a video's as --video.fps")
    if options.human or options.unpickle:
        raise UserError("--human and --unpickle are for a motion clip; leave them out")
    from footwork import replay

    drawn = options.save or not options.record
    if (drawn and not options.save_clip) or video.model_fields_set:
        replay.check_destination(options.save, video)
    own = {"as_json", "policy", "save", "record", "fps", "video", "save_clip"}
    given = options.model_dump(exclude_unset=True, exclude=own)
    given |= {"base_settings": options.base_changes} if options.base_changes else {}
    if options.save_clip:
        _save_performance(options, options.save_clip, given | ({"env": env} if env else {}))
        return
    if options.policy.endswith(deploy_log.SUFFIX):
        if stray := [flag(key) for key in given if key != "robot"]:
            raise UserError(f"a log is shown as it is; leave out {', '.join(stray)}")
        from footwork.workflows.log_playback import recording_of

        recording = recording_of(options.policy, options.robot)
    else:
        from footwork.workflows.replaying import film_external, load_or_record

        given |= {"env": env} if env else {}
        if not options.record and (seconds := film_external(options.policy, options.save, video, **given)):
            _report(options, seconds)
            return
        recording = load_or_record(options.policy, **given)
    if options.record:
        recording.save(options.record)
    if drawn:
        replay.show(recording, options.save, video)
    _report(options, recording.steps * recording.control_dt)


def _report(options: Replay, seconds: float) -> None:
    seconds = round(seconds, 6)
    files = " and ".join(str(path) for path in (options.save, options.record) if path)
    values = {"seconds": seconds, "save": options.save, "record": options.record}
    report(options, values, f"Wrote {seconds:g} s to {files}" if files else f"Showed {seconds:g} s")


def _save_performance(options: Replay, path: Path, given: dict[str, Any]) -> None:
    if options.save or options.record or options.policy.endswith((SUFFIX, deploy_log.SUFFIX)):
        raise UserError(
            "--save-clip runs a policy by itself; give a policy, and leave out --save and --record"
        )
    from footwork.workflows.performing import perform

    write_motion(motion := perform(options.policy, **given), path)
    seconds = round(motion.duration_s, 6)
    report(options, {"seconds": seconds, "save_clip": path}, f"Wrote {seconds:g} s to {path}")


def _show_clip(options: Replay, video: VideoSettings) -> None:
    """The report comes first, and needs no display."""
    own = {"as_json", "policy", "save", "record", "robot", "fps", "video", "human", "unpickle", "save_clip"}
    if stray := options.model_fields_set - own:
        raise UserError(f"a clip is shown as it is; leave out {', '.join(map(flag, sorted(stray)))}")
    motion, robot = read_motion(options.policy, options.fps, unpickle=options.unpickle), options.robot or "g1"
    from footwork import replay
    from footwork.workflows.replaying import record_motion

    if options.save or video != options.video:
        replay.check_destination(options.save, video)
    if options.human:
        from footwork.workflows.retargeting import beside_human

        motion = beside_human(motion, options.human, robot)
    recording = record_motion(motion, robot=robot)
    assert recording.review is not None
    if options.save_clip:
        write_motion(motion, options.save_clip)
    if options.record:
        recording.save(options.record)
    if options.save:
        replay.show(recording, options.save, video)
    files = " and ".join(str(path) for path in (options.save, options.record, options.save_clip) if path)
    values = recording.review.to_dict() | options.model_dump(include={"save", "record", "save_clip"})
    report(options, values, f"{recording.review}\nWrote {files}" if files else str(recording.review))
    if files:
        return
    sys.stdout.flush()
    if replay.has_display():
        replay.show(recording)
    else:
        log.warning("%s", replay.NO_DISPLAY)
