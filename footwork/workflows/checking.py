"""The sim-to-sim check of a policy file: choosing its scenario, and searching for where it fails."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from footwork import robots
from footwork.errors import UserError, unknown
from footwork.formats import files
from footwork.formats.policy_file import GraphFile, PolicyFile
from footwork.physics import available_cores
from footwork.robots import Robot
from footwork.robots.robot import without_warnings
from footwork.sim2real.check import plant
from footwork.sim2real.check.episodes import TaskEpisodes
from footwork.sim2real.check.report import Check, draw
from footwork.sim2real.check.sweep import sweep
from footwork.sim2real.check.trained import trained_ranges
from footwork.sim2real.check.visual import trained_visual_ranges
from footwork.sim2real.mujoco_robot import on_model
from footwork.sim2real.runtime.following import as_policy
from footwork.tasks import registry
from footwork.tasks.scenario import OWN, Axis, EpisodeRules, PlainModel, Scenario, ScenarioFactory, Setup
from footwork.tasks.task import Task
from footwork.workflows.loading import BaseAlone, open_for_robot, robot_of, task_for
from footwork.workflows.training.folder import robot_beside

log = logging.getLogger(__name__)

PLOT_KINDS = (".png", ".svg", ".pdf")
SHOVES_M_S = (0.5, 1.0, 1.5)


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
    task: str | Task | None = None,
    robot: Path | str | None = None,
    shoves: Sequence[float] | None = None,
    base_settings: Mapping[str, Any] | None = None,
    conditions: Sequence[str] = (),
) -> Check:
    """Run a sim-to-sim check in plain MuJoCo, on `model` or on our own, and find each condition's limits.

    The scenario is that of `task`, or else the one that the file names. Without one that fits the policy,
    the task's own episodes are judged. With `levels` at 0 only the nominal case is run, with no plot.
    A velocity scenario follows the threes in `command`, for `each` seconds each, in place of the usual ones.
    It also tries `shoves` of these sizes in m/s: by default three, or none with `levels` at 0.
    A policy that sees images gets visual conditions too. `conditions` names those to search, or `physical`
    or `visual` for all of that kind; by default, all are.
    """
    if trials < 1 or (levels or 0) < 0:
        raise UserError(f"trials must be at least 1 and levels at least 0, not {trials} and {levels}")
    if each is not None and not 0.5 <= each <= 600:
        raise UserError(f"--each is {each:g} s; give from 0.5 to 600")
    if shoves is not None and not all(0 < x <= 20 for x in shoves):
        raise UserError("--shoves takes sizes in m/s; give each above 0 and up to 20")
    sizes = (SHOVES_M_S if levels != 0 else ()) if shoves is None else tuple(shoves)
    picture = None if plot is None else _new_plot(Path(plot))
    file = open_for_robot(policy, task, robot, base_settings)
    info, margins, gait_log = file.info, {}, plant.GaitLog()
    if base is not None and info.base is None:
        raise UserError(f"{file.name} is not a residual, so it has no base; leave out --base")
    needs_task = task is not None or info.scenario == OWN
    chosen = task_for(file, task, None, seed, base, robot, None, base_settings) if needs_task else None
    ours = chosen.robot if chosen else _robot_at_hand(file, robot)
    whose = "the imported" if info.training.imported_robot else "footwork's"
    where = str(model or robot or f"{whose} {info.robot}")

    def load_model(**options: Any) -> PlainModel:
        if not (path := model or (ours and ours.mjcf)):
            raise UserError(f"footwork has no model of {info.robot!r}; give one with --model or --robot")
        return plant.load(Path(path), info, robot=ours, gait_log=gait_log, **options)

    with without_warnings():
        scenario: Scenario | EpisodeRules | None = None
        if factory := _factory(chosen.scenario if chosen else info.scenario):
            site = next((x.end_effector for x in (chosen, ours) if x and x.end_effector), None)
            scenario = factory(
                Setup(as_policy(file), trials, seed, load_model, ours, site, command, each, sizes)
            )
            if not isinstance(file, PolicyFile):  # only a task's own episodes can feed a base policy
                scenario = scenario if isinstance(scenario, EpisodeRules) else None
            elif scenario is None:
                log.warning("%s does not fit its scenario, so its task's own episodes are judged", file.name)
        if (len(command) or each is not None or (shoves is not None and sizes)) and not getattr(
            scenario, "takes_commands", False
        ):
            raise UserError(
                f"{file.name} does not walk in its scenario; leave out --command, --each and --shoves"
            )
        if scenario is None or isinstance(scenario, EpisodeRules):
            chosen, rules = (
                chosen or task_for(file, None, None, seed, base, robot, None, base_settings),
                scenario or EpisodeRules(),
            )
            if model or rules.fine_steps:
                chosen = on_model(chosen, model or chosen.robot.mjcf)
            else:
                where = "its training scene"
            scenario, threads = (
                TaskEpisodes(file, chosen, trials, seed, rules),
                1,
            )  # the simulator has threads
        searched = _chosen(scenario.axes, conditions)
        usual = getattr(scenario, "nominal", Scenario.nominal)
        nominal = scenario(usual)
        nominal = replace(nominal, gait=gait_log.close() | nominal.gait)
        nominal = scenario.examine(nominal) if hasattr(scenario, "examine") else nominal
        levels = getattr(scenario, "levels", Scenario.levels) if levels is None else levels
        if levels and nominal.failure is None and searched:
            log.info("The nominal case passes. Searching for the limits of %s", ", ".join(searched))
            trained = {} if isinstance(file, BaseAlone) else trained_ranges(info, ours)
            trained |= trained_visual_ranges(file, chosen) if chosen else {}
            threads = threads or available_cores()
            margins = sweep(
                scenario, nominal, trained, levels=levels, threads=threads, usual=usual, names=searched
            )
    name = chosen.name if chosen else info.task
    result = Check(name, where, seed, trials, scenario.error_name, scenario.error_limit, nominal, margins)
    if picture and margins:
        return replace(result, plot=files.write_new(picture, draw(result, picture.suffix[1:].lower())))
    return result


def _chosen(axes: Mapping[str, Axis], wanted: Sequence[str]) -> list[str]:
    """The names of the axes that are wanted, by themselves or by their kind."""
    kinds = {name: "visual" if x.is_visual else "physical" for name, x in axes.items()}
    known, asked = dict.fromkeys([*kinds.values(), *axes]), [x.replace("-", "_") for x in wanted]
    if strays := [name for name in asked if name not in known]:
        raise unknown("condition of this policy", strays[0], known)
    return [name for name, kind in kinds.items() if not asked or name in asked or kind in asked]


def _new_plot(path: Path) -> Path:
    if path.suffix.lower() not in PLOT_KINDS:
        raise UserError(f"cannot write a plot as {path}; end its name with {', '.join(PLOT_KINDS)}")
    files.check_free(path)
    return path


def _robot_at_hand(file: GraphFile, given: Path | str | None) -> Robot | None:
    """A scenario may do without it, if it has a model file."""
    is_imported = file.info.training.imported_robot and given is None
    source = robot_beside(Path(file.name)) if is_imported else robot_of(file, given)
    return robots.load(source) if source else None


def _factory(declared: str | ScenarioFactory | None) -> ScenarioFactory | None:
    return registry.scenario(declared) if isinstance(declared, str) else declared
