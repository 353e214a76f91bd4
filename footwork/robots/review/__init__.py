"""What in a clip a robot cannot do, from kinematics alone."""

from collections.abc import Iterator

from footwork.formats.motion import Motion
from footwork.formats.motion.findings import LEVELS, Finding, Review
from footwork.robots.joint_matching import BODY_TOLERANCE_M, body_mismatch_m, column_names, matched
from footwork.robots.reference import reference
from footwork.robots.review.conventions import misreadings
from footwork.robots.review.joints import joint_findings
from footwork.robots.review.surfaces import surface_findings
from footwork.robots.robot import Robot

__all__ = ["DT", "Finding", "Review", "review"]

DT = 0.02  # surfaces are checked this often, so that the frame rate changes neither the cost nor the result


def review(motion: Motion, robot: Robot) -> Review:
    """Give the clip as it was read: its names and its bodies are evidence too."""
    clip = matched(motion, robot)
    # All else that a misread clip shows is a symptom.
    findings = list(misreadings(clip, robot))
    if not findings:
        findings += [
            *joint_findings(clip, robot),
            *surface_findings(reference(clip, robot, DT), robot, clip.fps),
        ]
        findings += _file_findings(motion, robot)
    findings.sort(key=lambda finding: LEVELS.index(finding.level))
    return Review(motion.name, robot.name, motion.frames, motion.fps, tuple(findings))


def _file_findings(motion: Motion, robot: Robot) -> Iterator[Finding]:
    names = column_names(motion, robot)
    if missing := [name for name in robot.joints if name not in names]:
        yield Finding("warning", "joints", f"not in the clip, so held at their default: {', '.join(missing)}")
    if foreign := [name for name in names if name not in robot.joints]:
        listed = ", ".join(repr(name[:40]) for name in foreign[:8]) + ", ..." * (len(foreign) > 8)
        yield Finding("note", "joints", f"not joints of {robot.name}, so left out: {listed}")
    if motion.body_pos_w is not None and (apart := body_mismatch_m(motion, robot, names)) > BODY_TOLERANCE_M:
        text = f"its joint angles put a link {100 * apart:.0f} cm from the file's own bodies"
        yield Finding(
            "warning", "bodies", f"{text}; check joint_names, and that it was made for {robot.name}"
        )
    if motion.fps_assumed:
        yield Finding("note", "frame rate", f"the file gives none, so {motion.fps:g} a second is assumed")
