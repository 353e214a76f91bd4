"""A simulated arm under an operator's control, its episodes, and the dataset that those make."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from footwork.formats.dataset.layout import COMMAND, QPOS, Demonstration, Version
from footwork.formats.files import check_empty, scratch_in
from footwork.sim2real.simulated import SimulatedRobots
from footwork.tasks.task import Task
from footwork.tasks.vision.cameras import render
from footwork.workflows.loading import arm_of
from footwork.workflows.teleoperation.journal import Journal, Step
from footwork.workflows.vla.demos import REST_S

log = logging.getLogger(__name__)

IDLE = 0.002
"""A step is left out unless a target or a position, in rad or m, is this far from the last recorded one."""
MARK = "meta/footwork_journal.txt"
_ENDLESS_S = 86_400.0
_FIRST = torch.tensor([0])


class OperatedArm(SimulatedRobots):
    """One simulated arm, whose episodes go into a journal and last until the operator ends them."""

    def __init__(self, task: Task, journal: Journal, seed: int) -> None:
        super().__init__(None, replace(task, episode_s=_ENDLESS_S), 1, backend="mujoco", seed=seed)
        self._journal, self._seed, self._doubted = journal, seed, False
        self.solved, self.failed = False, False
        self._recorded: list[float] = []
        self._begin()

    @property
    def instruction(self) -> str:
        """What the operator is to do in this episode."""
        assert self.env.task.instructions
        return self.env.task.instructions.now(self.env.world, _FIRST)[0]

    def ask(self, target: np.ndarray | None) -> None:
        """Take the operator's targets for the next step. The first ones start the recording."""
        if target is not None:
            self.target, self._moving = target, True

    def step(self, always: bool = False) -> None:
        """Take a control step. Unless `always`, one in which nothing happens is not recorded."""
        env, steps = self.env, self.episode.steps
        state = env.sensors.joint_pos, env.sim.qpos, env.world.command
        step = Step(*(x[0].tolist() for x in state), self.target.tolist())  # type: ignore[call-arg]
        # Pauses would teach a policy to stand still.
        changes = np.subtract(step.qpos + step.joint_target, self._recorded or np.inf)
        if always or (self._moving and np.abs(changes).max() > IDLE):
            self._journal.add(step)
            self._recorded = steps[-1].qpos + steps[-1].joint_target
        env.drive(torch.tensor(self.target).float()[None])
        self.failed |= bool(env.ended and env.ended.failed[0])
        self.solved = not self.failed and bool(env.task.success(env.world) if env.task.success else True)

    def end(self, order: str) -> None:
        """Keep the episode, discard it, or redo its layout. One that is not solved is kept if asked twice."""
        if order == "keep" and not self.episode.steps:
            log.warning("nothing has been recorded yet")
            return
        if order == "keep" and not (self.solved or self._doubted):
            log.warning("the task is not solved; to keep this episode all the same, ask again")
            self._doubted = True
            return
        for _ in range(round(REST_S / self.env.task.control_dt) if order == "keep" else 0):
            self.step(always=True)  # so that a policy learns to stay there
        self._journal.end(order)
        log.info("%s; %d kept so far", {"keep": "kept"}.get(order, "discarded"), len(self._journal.kept))
        self._begin()

    def _begin(self) -> None:
        """Start the next episode, or go on with one that was cut short."""
        env, journal = self.env, self._journal
        seed = int(np.random.default_rng([self._seed, len(journal.episodes)]).integers(2**63))
        if journal.episodes and journal.episodes[-1].outcome == "redo":
            seed = journal.episodes[-1].seed
        self.episode = journal.unfinished or journal.begin(seed)
        env.reset(seed=self.episode.seed)
        self.target = env.sensors.joint_pos[0].numpy().astype(float)
        self._recorded = []
        self.solved = self.failed = self._doubted = self._moving = False
        if self.episode.steps:
            self._show(last := self.episode.steps[-1])
            self.target = np.array(last.joint_target)
            env.drive(torch.tensor(self.target).float()[None])  # the step that was recorded last
        log.info("%s", self.instruction)

    def _show(self, step: Step) -> None:
        sim = self.env.sim
        sim.set_state(np.array([step.qpos]), np.zeros(sim.model.nv))
        self.env.world.refresh()

    def images(self, side: int) -> dict[str, np.ndarray]:
        """What each camera sees now, (1, side, side, 3)."""
        cameras = self.env.task.cameras
        return render(self.env.world, cameras, dict.fromkeys(cameras, (side, side)), _FIRST)

    def demonstrations(self, image_size: int) -> Iterator[Demonstration]:
        """The episodes that were kept, with their images. The arm cannot go on afterwards."""
        for episode in self._journal.kept:
            self.env.reset(seed=episode.seed)  # for its cameras' poses, light and colours
            instruction, frames = self.instruction, []
            for step in episode.steps:
                self._show(step)
                frames.append(self.images(image_size))
                self.env.world.episode_steps += 1  # so that each frame has its own pixel noise
            joint_pos, qpos, command, target = (np.array(x, np.float32) for x in zip(*episode.steps))
            images = {name: np.concatenate([x[name] for x in frames]) for name in frames[0]}
            yield Demonstration(instruction, joint_pos, target, images, {QPOS: qpos, COMMAND: command})


def check_folder(folder: Path, journal: Journal) -> None:
    """Refuse a folder that holds anything but the dataset of this journal, which is all that is replaced."""
    if not ((folder / MARK).is_file() and (folder / MARK).read_bytes() == journal.name.encode()):
        check_empty(folder)


def write(
    arm: OperatedArm,
    journal: Journal,
    folder: Path,
    fps: int,
    image_size: int,
    version: Version,
    task_settings: Mapping[str, Any] = {},
) -> None:
    """Write the dataset of a journal. Any earlier one stays until the new one is whole."""
    from footwork.formats.dataset import write_dataset

    task, folder = arm.env.task, folder.resolve()
    with scratch_in(folder.parent) as scratch:
        write_dataset(
            new := scratch / "new",
            arm.demonstrations(image_size),
            fps=fps,
            arm=arm_of(task.robot),
            task=task.name,
            version=version,
            task_settings=task_settings,
        )
        (new / MARK).write_text(journal.name, "utf-8")
        check_folder(folder, journal)
        if folder.exists():  # moved aside first, so that a kill leaves no half of it in the way
            folder.rename(scratch / "old")
        new.rename(folder)
