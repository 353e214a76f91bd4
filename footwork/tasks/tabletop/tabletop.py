"""An arm and the items on its table: the scene, the terms about them, and the task that they make."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
from torch import Tensor

from footwork.errors import UserError
from footwork.physics import Parameter
from footwork.robots import Robot
from footwork.tasks import objects, rotations
from footwork.tasks import randomization as dr
from footwork.tasks.controller import Actions, ActionSpace, Observation
from footwork.tasks.end_effector_actions import Box, Orientation, end_effector_deltas
from footwork.tasks.observations import joint_pos, target_lead
from footwork.tasks.tabletop import recipes, stages, table
from footwork.tasks.tabletop.arm import SMALL_REACH_M, Arm
from footwork.tasks.tabletop.items import Item
from footwork.tasks.tabletop.placement import Area, Scatter
from footwork.tasks.tabletop.settings import TabletopSettings, arm_randomizers
from footwork.tasks.tabletop.terms import ItemTerms, grasp_slip
from footwork.tasks.task import Instructions, Reward, Task, Term
from footwork.tasks.vision.cameras import Visuals
from footwork.tasks.vision.looks.layout import Rectangle
from footwork.tasks.vision.looks.settings import VisualSettings
from footwork.tasks.vision.renderer import Mount
from footwork.tasks.world import World

JOINT_DELTAS = Actions(relative=True, scale=0.5)
FINGER_ROOM_M = 0.02
"""Beside half of its length, a small arm leaves this much room around an item."""


class Tabletop(ItemTerms):
    """An arm with a gripper, and items on the table that it stands on. `task` makes a task of them."""

    turn_rad = 0.2
    """The most that an action turns the hand."""

    def __init__(
        self,
        robot: Robot,
        items: Sequence[Item],
        settings: TabletopSettings | None = None,
        *,
        areas: Mapping[str, Area] = {},
    ) -> None:
        """`areas` says by name where an item starts, if not anywhere in `area`, before the arm."""
        self.settings = settings = settings or TabletopSettings()
        self.robot = settings.control.on(robot, JOINT_DELTAS.scale if settings.actions == "joint" else 1.0)
        self.arm = arm = Arm(self.robot)
        self.items = (*(x for x in items if not x.is_target), *(x for x in items if x.is_target))
        names, size = [x.name for x in self.items], arm.size
        taken = [robot.model.body(i).name for i in range(robot.model.nbody)]
        if twice := [x for x in names if (*names, *taken, "table").count(x) > 1]:
            raise UserError(f"two things on the table are named {twice[0]!r}; rename the item")
        if strays := [name for name in areas if name not in names]:
            raise UserError(f"areas names {strays[0]!r}, which is no item; there are: {', '.join(names)}")
        loose = [x for x in self.items if not x.is_target]
        symmetry: Any = min((x.symmetry for x in loose), default=1)
        self.objects = objects.Objects(tuple(names[: len(loose)]), tuple(names[len(loose) :]), symmetry)
        self.area = Area((0.155 * size, 0.275 * size), (-0.12 * size, 0.12 * size)).turned(arm.bearing)
        self.areas = [areas.get(name, self.area) for name in names]
        # Fingers need room beside what they grasp, and a mat is in nobody's way.
        room = [max(x.size_m[:2]) / 2 + size * (FINGER_ROOM_M if x in loose else 0.0025) for x in self.items]
        self._scatter = Scatter(
            names, self.areas, [max(r, x.radius_m * x.is_solid) for r, x in zip(room, self.items)]
        )
        self.step_m = 0.02 * math.sqrt(size)
        """The most that an action moves the hand along an axis."""
        self.tallest_m = max(x.size_m[2] for x in self.items)
        top_m = self.workspace_m[1][2]
        if arm.home.pos[0, 2] > top_m + 2 * self.step_m:  # or each episode would begin with a long way down
            self.robot = arm.starting_at((*self.area.centre_m, top_m), arm.gripper.open_pos)
            self.arm = arm = Arm(self.robot)
        home = arm.home
        (x, y, _), (cos, sin) = arm.across(home)[0].tolist(), home.outward[0].tolist()
        self.unturned_rad = math.atan2(cos * y - sin * x, cos * x + sin * y)
        """The direction in which the fingers open in the default pose, from straight outward."""

    def scene(self, spec: mujoco.MjSpec) -> None:
        """The task's `scene`: the table and the items."""
        table.add_table(spec)
        for item, xy in zip(self.items, self._scatter.example_m):
            item.add_to(spec, xy.round(4))
        if not len(spec.sensors):  # MuJoCo's batches sum contact forces only for a model with such a sensor
            kinds = {"type": mujoco.mjtSensor.mjSENS_ACCELEROMETER, "objtype": mujoco.mjtObj.mjOBJ_SITE}
            spec.add_sensor(objname=self.arm.site, **kinds)

    def start(self, world: World, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The task's `start`: the arm near its default pose, at any opening, and the items scattered."""
        (qpos, qvel), model, gripper = table.near_default(world, ids), world.sim.model, self.arm.gripper
        base = model.jnt_qposadr[world.joint_ids[self.arm.joints[0]]]
        qpos[:, base] += world.uniform(-0.3, 0.3, len(ids))
        widest = self.arm.opening_for(self.items[0].width_m + 0.025 * self.arm.size)[0]
        qpos[:, model.joint(gripper.joint).qposadr[0]] = world.uniform(gripper.closed_pos, widest, len(ids))
        table.place_followers(model, qpos)
        return self.scattered(world, ids, qpos), qvel

    def scattered(self, world: World, ids: Tensor, qpos: Tensor) -> Tensor:
        """Draw an instruction, put the items at random places in these states, (N, nq), and return them."""
        model, (places, yaws) = world.sim.model, self._scatter(world, len(ids))
        world.buffer("wording")[ids] = world.uniform(0, 1, len(ids))
        for i, item in enumerate(self.items):
            first = model.jnt_qposadr[model.body(item.name).jntadr[0]]
            qpos[:, first : first + 2] = places[:, i]
            if not item.is_target:
                qpos[:, first + 3 : first + 7] = rotations.from_yaw(yaws[:, i])
        return qpos

    @property
    def workspace_m(self) -> Box:
        """The box that end-effector actions keep the hand in: over the areas, and above the table."""
        margin_m, lowest_m = 0.04 * self.arm.size, self.arm.fingertip_m - 0.002
        corners = np.array([[x.x_m, x.y_m] for x in (self.area, *self.areas)])
        low, high = corners[..., 0].min(0) - margin_m, corners[..., 1].max(0) + margin_m
        return (*low.tolist(), lowest_m), (*high.tolist(), 2 * self.tallest_m + 0.07 * self.arm.size)

    @property
    def _covered_m(self) -> Rectangle:
        """What the items may cover of the table, which distractors keep clear of."""
        margins = [0.0, *(x.radius_m if x.is_solid else 0.0 for x in self.items)]
        covered = np.array(
            [np.add([x.x_m, x.y_m], [-m, m]) for x, m in zip((self.area, *self.areas), margins)]
        )
        x0, y0 = covered[..., 0].min(0).round(4).tolist()
        x1, y1 = covered[..., 1].max(0).round(4).tolist()
        return (x0, x1), (y0, y1)

    def hand_actions(self, orientation: Orientation = "down") -> ActionSpace:
        """End-effector deltas within `workspace_m`, and the gripper."""
        limits: dict[str, Any] = {
            "orientation": orientation,
            "turn_rad": self.turn_rad,
            "workspace_m": self.workspace_m,
        }
        return end_effector_deltas(
            self.robot, self.arm.site, self.arm.gripper.joint, self.step_m, 2.5 * self.step_m, **limits
        )

    @property
    def cameras(self) -> dict[str, Mount]:
        """A `scene` camera that faces the arm across the table, and a `wrist` camera beside its fingers."""
        arm, size, site = self.arm, self.arm.size, self.robot.model.site(self.arm.site)
        cos, sin, axes = math.cos(arm.bearing), math.sin(arm.bearing), np.zeros(9)
        mujoco.mju_quat2Mat(axes, site.quat)
        forward = arm.z_sign * axes.reshape(3, 3)[:, 2]
        across = axes.reshape(3, 3) @ (arm.across(arm.home) @ arm.home.axes[0])[0].numpy()
        side = np.cross(across, forward)

        def vector(values: Any) -> Any:
            return tuple(np.round(values, 4).tolist())

        eye, aim = (
            vector([r * cos * size, r * sin * size, z * size])
            for r, z in ((0.46, 0.33), (SMALL_REACH_M, 0.02))
        )
        wrist = (
            vector(site.pos + 0.05 * size * side - 0.06 * forward),
            vector(site.pos + 0.045 * size * forward),
        )
        return {
            "scene": Mount("world", eye, aim, (0, 0, 1), 46.0),
            "wrist": Mount(arm.link, *wrist, vector(side), 75.0),
        }

    @property
    def observations(self) -> dict[str, Observation]:
        """The actor's terms: the joints, how hard each is pulled, and the tracked items."""
        tracked = self.objects.observation(self.arm)
        return {"joint_pos": joint_pos(self.robot), "pull": target_lead(self.robot), "objects": tracked}

    def randomizers(self) -> dict[str, dr.Randomizer]:
        """The domain randomization of the arm, the items, the tracker and the cameras."""
        if not (r := self.settings.randomization).enabled:
            return {}
        delay = objects.TrackerDelay(self.objects, r.object_delay_s)
        slip = grasp_slip(self, [x for x in self.items if not x.is_target], r.grasp_slip_m_s)
        return arm_randomizers(self.arm, r) | {
            **{f"{x}_mass": dr.Scale(Parameter.BODY_MASS, r.object_mass, x) for x in self.objects.bodies},
            "friction": dr.Scale(Parameter.FRICTION, r.friction, shared=True),
            "object_pos_error": dr.SensorError("object_pos", r.object_pos_noise, r.object_pos_bias),
            "object_yaw_error": dr.SensorError("object_yaw", r.object_yaw_noise),
            "object_dropout": objects.Dropout(r.object_dropout),
            **({"object_delay": delay} if any(delay.seconds) else {}),
            **({"grasp_slip": slip} if any(r.grasp_slip_m_s) else {}),
            "appearance": Visuals(r.only(*VisualSettings.model_fields), self._covered_m),
        }

    def task(
        self,
        name: str,
        progress: stages.Progress | None = None,
        *,
        success: Term | None = None,
        shaping: Mapping[str, Reward] = {},
        observations: Mapping[str, Observation] = {},
        **declarations: Any,
    ) -> Task:
        """Make a task from the `progress` of `lifting` or `placing`, or from a `success` and its `shaping`.

        `observations` join the actor's. `declarations` are fields of `Task`, such as `expert` and
        `instructions`, and replace the kit's.
        """
        settings = self.settings
        if progress:
            success = success or (lambda world: progress(world).solved)
            shaping = {**stages.staged_rewards(progress), **shaping}
        if not (solved := success):
            raise UserError(f"{name} needs its progress, as from `lifting` or `placing`, or a `success`")
        rewards = {"solved": Reward(1.0, lambda world: solved(world).float())}
        if settings.reward == "shaped":
            rewards |= {**shaping, "motion": Reward(-0.02, lambda world: world.memory.action.square().sum(1))}
        task = Task(
            name=name,
            robot=self.robot,
            scene=self.scene,
            start=self.start,
            actor={**self.observations, **observations},
            critic=stages.privileged(self, progress),
            rewards=rewards,
            success=solved,
            sensors=self.objects.sensors,
            objects=self.objects,
            end_effector=self.arm.site,
            cameras=self.cameras,
            randomizers=self.randomizers(),
            actions=JOINT_DELTAS
            if settings.actions == "joint"
            else self.hand_actions("full" if settings.actions == "pose" else "down"),
            decimation=settings.control.decimation or table.decimation(self.robot),
            episode_s=settings.episode_s,
            recipes=recipes.for_steps(3_000_000),
            supervisor=getattr(declarations.get("expert"), "supervisor", None),
        )
        return replace(task, **declarations)


def templates(*texts: str, **words: str | Sequence[str]) -> Instructions:
    """Instructions from templates, such as `templates("put the {x} in the bin", x=("mug", "cup"))`.

    Each episode gets one of all the sentences that they make, and the same seed gives the same.
    """
    stock = list(texts)
    for key, choices in words.items():
        each = [choices] if isinstance(choices, str) else choices
        stock = list(dict.fromkeys(text.replace(f"{{{key}}}", word) for text in stock for word in each))
    if not stock or (unfilled := [text for text in stock if "{" in text or not text.strip()]):
        raise UserError(f"give the words for {unfilled[0]!r}" if stock else "give at least one instruction")

    def now(world: World, ids: Tensor) -> list[str]:
        return [stock[int(x * len(stock))] for x in world.buffer("wording")[ids].tolist()]

    return Instructions(now, tuple(stock), lambda _, random: stock[random.integers(len(stock))])
