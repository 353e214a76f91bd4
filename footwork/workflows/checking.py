"""Finding where a policy file fails."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from footwork import robots
from footwork.errors import UserError
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.physics import available_cores
from footwork.robots import Robot
from footwork.robots.quiet import without_warnings
from footwork.sim2real.check import scene
from footwork.sim2real.check.conditions import Conditions, Exercise
from footwork.sim2real.check.performing import NOMINAL, Performing, performs
from footwork.sim2real.check.reaching import Reaching, is_arm, reaches
from footwork.sim2real.check.report import Check
from footwork.sim2real.check.sweep import sweep
from footwork.sim2real.check.trained import trained_ranges
from footwork.sim2real.check.walking import Walking, walks
from footwork.tasks import registry
from footwork.workflows import new_files
from footwork.workflows.checking_hand import InHand
from footwork.workflows.checking_in_task import InTask
from footwork.workflows.policy_source import open_file, robot_of, task_for
from footwork.workflows.run_folder import robot_beside

log = logging.getLogger(__name__)

PLOT_KINDS = (".png", ".svg", ".pdf")


def check(
    policy: Path | str,
    *,
    model: Path | str | None = None,
    plot: Path | str | None = None,
    trials: int = 2,
    levels: int | None = None,
    command: Sequence[float] = (),
    each: float | None = None,
    base: Path | str | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Check:
    """Run the file in plain MuJoCo, on `model` or on our own, and search for the limits of each condition.

    With `levels` at 0 only the nominal case is run. The plot is written if there is a search to show.
    A walking policy follows the threes in `command`, for `each` seconds each, in place of the usual ones.
    """
    if trials < 1 or (levels or 0) < 0:
        raise UserError(f"trials must be at least 1 and levels at least 0, not {trials} and {levels}")
    picture = None if plot is None else _new_plot(Path(plot))
    file = open_file(policy)
    info, margins = file.info, {}
    at_hand = robot_beside(Path(file.name)) if info.training.imported_robot else robot_of(file)
    ours = robots.load(at_hand) if at_hand else None
    if base is not None and info.base is None:
        raise UserError(f"{file.name} is not a residual, so it has no base; leave out --base")
    _check_commands(file, command, each)
    with without_warnings():
        exercise = _on_model(file, ours, model, trials, seed, command, each)
        whose = "the imported" if info.training.imported_robot else "footwork's"
        where = f"{whose} {info.robot}" if model is None else str(model)
        if exercise is None and isinstance(file, PolicyFile) and info.task == InHand.task:
            exercise, threads = InHand(file, task_for(file, None, None, seed, None), trials, seed, model), 1
        if exercise is None:
            _check_has_scene(file, ours, model)
            exercise = InTask(file, task_for(file, None, None, seed, base), trials, seed)
            where, threads = "its training scene", 1  # the simulator has threads of its own
        usual = NOMINAL if isinstance(exercise, Performing) else Conditions()
        nominal, levels = exercise(usual), exercise.levels if levels is None else levels
        if levels and nominal.failure is None:
            log.info("The nominal case passes. Searching for the limits of %s", ", ".join(exercise.axes))
            trained = trained_ranges(info, ours)
            threads = threads or available_cores()
            margins = sweep(exercise, nominal, trained, levels=levels, threads=threads, usual=usual)
    result = Check(
        info.task, where, seed, trials, exercise.error_name, exercise.error_limit, nominal, margins
    )
    if picture and margins:
        from footwork.sim2real.check.plot import draw  # matplotlib is slow to import

        return replace(result, plot=new_files.write_new(picture, draw(result, picture.suffix[1:].lower())))
    return result


def _new_plot(path: Path) -> Path:
    if path.suffix.lower() not in PLOT_KINDS:
        raise UserError(f"cannot write a plot as {path}; end its name with {', '.join(PLOT_KINDS)}")
    new_files.check_free(path)
    return path


def _check_commands(policy: GraphFile, command: Sequence[float], each: float | None) -> None:
    if (len(command) or each is not None) and not (isinstance(policy, PolicyFile) and walks(policy)):
        raise UserError(f"{policy.name} does not walk; leave out --command and --each")
    if len(command) % 3 or not all(map(math.isfinite, command)):
        raise UserError("--command takes finite numbers in threes; give vx, vy and the yaw rate of each")
    if each is not None and not 0.5 <= each <= 600:
        raise UserError(f"--each is {each:g} s; give from 0.5 to 600")


def _on_model(
    policy: GraphFile,
    ours: Robot | None,
    model: Path | str | None,
    trials: int,
    seed: int,
    command: Sequence[float],
    each: float | None,
) -> Exercise | None:
    """None for a policy that needs more than a robot."""
    if not isinstance(policy, PolicyFile):
        return None
    legged = walks(policy) or performs(policy)
    if not (legged or (reaches(policy) and ours and is_arm(ours))):
        return None
    path = Path(model) if model is not None else ours and ours.mjcf
    if not path:
        raise UserError(f"footwork has no model of {policy.info.robot!r}; give one with --model")
    usual = scene.load(path, policy.info, legged=legged), policy, trials, seed
    if performs(policy):
        return Performing(*usual)
    return Reaching(*usual, ours) if ours and not legged else Walking(*usual, command, each)


def _check_has_scene(policy: GraphFile, ours: Robot | None, model: Path | str | None) -> None:
    if not (ours and is_arm(ours) and policy.info.task in registry.TASKS):
        raise UserError(
            f"check cannot tell what {policy.name} should do: it knows walking to vx, vy and yaw_rate from a "
            "robot's own sensors, motion clips, and the arm's and hand's tasks; score it with `footwork eval`"
        )
    if model is not None:
        raise UserError(f"{policy.info.task} needs its task's objects and cameras; leave out --model")
