"""Random kinematic trees. A plan fixes a tree's structure, and its seed all of the numbers."""

from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np
from hypothesis import strategies as st

from tests.physics.models import States

SHAPES = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3, "mesh": 3}
"""And how many sizes each has."""
COLLIDING = ("sphere", "capsule", "box")
EXTRAS = ("elliptic", "condim", "margins", "mixing", "tendons", "equalities", "fluid")
EXTRAS += ("affine", "loops", "gravcomp", "mocap", "sites")


class Body(NamedTuple):
    parent: int
    """An earlier body, or -1 for the world."""
    joints: tuple[str, ...]
    shape: str


class Plan(NamedTuple):
    bodies: tuple[Body, ...]
    integrator: str
    tilted: bool
    self_collision: str
    """none, masks or pairs. It is also between separate trees."""
    seed: int
    extras: tuple[str, ...] = ()


@st.composite
def plans(draw):
    scalar = [kinds for count in (1, 2) for kinds in product(("hinge", "slide"), repeat=count)]
    scalar += [("ball",), ("slide", "ball")]
    bodies = []
    for i in range(draw(st.integers(1, 5))):
        parent = draw(st.sampled_from([i - 1, i - 1, *range(-1, i)]))
        joints = draw(st.sampled_from(scalar) | st.just(() if parent >= 0 else ("free",)))
        bodies.append(Body(parent, joints, draw(st.sampled_from(list(SHAPES)))))
    return Plan(
        tuple(bodies),
        draw(st.sampled_from(["implicitfast", "Euler"])),
        draw(st.booleans()),
        draw(st.sampled_from(["none", "masks", "pairs"])),
        draw(st.integers(0, 2**32)),
        tuple(extra for extra in EXTRAS if draw(st.booleans())),
    )


def seeded_plan(seed):
    """With every extra, and mostly with "convex", which lets all shapes collide with each other."""
    rng, bodies = np.random.default_rng(seed), []
    jointed = [("hinge",), ("slide",), ("ball",), ("hinge", "slide"), ("hinge", "hinge"), ("slide", "ball")]
    for i in range(rng.integers(2, 6)):
        parent = int(rng.choice([i - 1, i - 1, *range(-1, i)]))
        joints = (
            jointed[rng.integers(len(jointed))] if rng.random() < 0.6 else () if parent >= 0 else ("free",)
        )
        bodies.append(Body(parent, joints, str(rng.choice([*SHAPES, "mesh", "mesh"]))))
    extras = [extra for extra in EXTRAS if rng.random() < 0.5] + ["convex"] * int(rng.random() < 0.8)
    integrator, meeting = str(rng.choice(["implicitfast", "Euler"])), str(rng.choice(["masks", "pairs"]))
    return Plan(tuple(bodies), integrator, rng.random() < 0.5, meeting, seed, tuple(extras))


def tag(name, /, *children, **attributes):
    given = {key: np.ravel(value) for key, value in attributes.items() if value is not None}
    text = "".join(f' {key}="{" ".join(map(str, values))}"' for key, values in given.items())
    return f"<{name}{text}>{''.join(children)}</{name}>"


class Writer:
    def __init__(self, plan):
        self.plan, self.rng, self.actuators = plan, np.random.default_rng(plan.seed), []
        self.scalar_joints, self.meshes = [], []

    def extra(self, name, **attributes):
        return attributes if name in self.plan.extras else {}

    def collides(self, body):
        return body.shape in COLLIDING or "convex" in self.plan.extras

    def maybe(self, value):
        return value if self.rng.random() < 0.5 else None

    def between(self, low, high):
        return self.rng.uniform(low, high)

    def softness(self, suffix=""):
        standard, direct = self.between([0.005, 0.7], [0.04, 1.3]), -self.between([500, 30], [3000, 100])
        power = self.rng.choice([1, 2, 2, 2.5, 3])
        solimp = [*self.between([0.7, 0.9, 0.001, 0.2], [0.9, 0.97, 0.01, 0.8]), power]
        return {
            f"solref{suffix}": self.maybe(standard if self.rng.random() < 0.7 else direct),
            f"solimp{suffix}": self.maybe(solimp),
        }

    def surface(self):
        condim = self.rng.choice([1, 3, 4, 6] if "condim" in self.plan.extras else [1, 3, 3])
        reach = self.extra("margins", margin=self.maybe(self.between(0, 0.005)), gap=self.maybe(0.002))
        return {"condim": condim, **self.softness(), **reach}

    def geom(self, **attributes):
        priority = int(self.rng.random() < 0.3)
        friction = self.between([0.3, 0.005, 0.005], [1.3, 0.05, 0.02])
        return tag("geom", friction=friction, priority=priority, **self.surface(), **attributes)

    def joint(self, name, kind):
        if kind == "free":
            return tag("joint", type=kind, damping=self.maybe(0.05), armature=self.maybe(0.01))
        if kind == "ball":
            return tag("joint", type=kind, range=self.maybe([0, 0.8]), **self.passive(1.0))
        reach, ref = (1.0, self.maybe(0.3)) if kind == "hinge" else (0.1, self.maybe(0.03))
        self.scalar_joints.append((name, reach))
        self.drive(joint=name)
        return tag(
            "joint",
            name=name,
            type=kind,
            ref=ref,
            axis=self.rng.normal(size=3) if self.rng.random() < 0.7 else self.rng.permutation([1, 0, 0]),
            springref=self.maybe(0.2 * reach),
            range=self.maybe([-0.8 * reach, 0.7 * reach]),
            actuatorfrcrange=self.maybe([-2, 1]),
            actuatorgravcomp=self.maybe("true") if "gravcomp" in self.plan.extras else None,
            **self.passive(reach),
        )

    def passive(self, reach, joint=True):
        own = {"pos": self.maybe(self.rng.uniform(-0.05, 0.05, 3)), "armature": self.between(0.005, 0.05)}
        return {
            **(own if joint else {}),
            "damping": self.maybe(self.between(0.05, 1)),
            "stiffness": self.maybe(self.between(1, 20)),
            "frictionloss": self.maybe(self.between(0.05, 0.5)),
            "margin": self.maybe(0.1 * reach),
            **self.softness("limit"),
            **self.softness("friction"),
        }

    def drive(self, **target):
        gains = {"kp": self.between(5, 30), "kv": self.maybe(self.between(0.1, 1))}
        kinds = [("motor", {}), ("position", gains)]
        if "affine" in self.plan.extras:
            general = {"gainprm": self.between([-3, -1, -0.2], [3, 1, 0.2]), "gaintype": self.maybe("affine")}
            general |= {"biasprm": self.between([-1, -5, -0.5], [1, 1, 0]), "biastype": self.maybe("affine")}
            kinds += [("velocity", {"kv": self.between(0.1, 2)}), ("general", general)]
        for actuator, own in kinds:
            if self.rng.random() < 0.6:
                limits = {"ctrlrange": self.maybe([-0.5, 0.7]), "forcerange": self.maybe([-0.6, 3])}
                gear = self.maybe(self.rng.choice([-1.5, 0.5, 2]))
                self.actuators.append(tag(actuator, gear=gear, **target, **own, **limits))

    def some_joints(self, most):
        return [self.scalar_joints[i] for i in self.rng.permutation(len(self.scalar_joints))[:most]]

    def tendons(self):
        for name in ("t0", "t1") if "tendons" in self.plan.extras and self.scalar_joints else ():
            self.drive(tendon=name)
            joints = [tag("joint", joint=joint, coef=self.between(-1, 1)) for joint, _ in self.some_joints(3)]
            lengths = {"range": self.maybe([-0.3, 0.2]), "springlength": self.maybe([-0.1, 0.05])}
            yield tag("fixed", *joints, name=name, **lengths, **self.passive(0.2, joint=False))

    def equalities(self):
        if "equalities" not in self.plan.extras or not self.scalar_joints:
            return
        # Soft, since the states are drawn without regard to them.
        soft = {"solref": [0.2, 1], "solimp": [0.7, 0.9, 0.5]}
        for most in (1, 2):
            names = {f"joint{i + 1}": name for i, (name, _) in enumerate(self.some_joints(most))}
            yield tag("joint", **names, polycoef=self.rng.uniform(-0.1, 0.1, 5), **soft)
        yield tag("joint", joint1=self.scalar_joints[0][0], active="false")
        if "tendons" in self.plan.extras:
            yield tag("tendon", tendon1="t0", tendon2="t1", polycoef=self.rng.uniform(-0.3, 0.3, 5), **soft)

    def mesh(self, size):
        """Two uneven polygons, one above the other."""
        angles = [
            (np.arange(n) + self.rng.uniform(0, 0.6, n)) / n * 2 * np.pi for n in self.rng.integers(3, 12, 2)
        ]
        vertices = [[np.cos(angle), np.sin(angle), z] for z, ring in zip((-1, 1), angles) for angle in ring]
        name = f"m{len(self.meshes)}"
        self.meshes.append(tag("mesh", name=name, vertex=vertices * size))
        return name

    def body(self, i):
        body = self.plan.bodies[i]
        by_mask = self.plan.self_collision == "masks" and self.collides(body)
        own_bit = 2 * by_mask
        size = self.rng.uniform(0.04, 0.09, SHAPES[body.shape])
        geom = self.geom(
            name=f"g{i}",
            type=body.shape,
            **({"mesh": self.mesh(size)} if body.shape == "mesh" else {"size": size}),
            pos=self.maybe(self.rng.uniform(-0.05, 0.05, 3)),
            quat=self.maybe(self.rng.normal(size=4)),
            contype=1 + own_bit,
            conaffinity=own_bit,
        )
        joints = [self.joint(f"j{i}_{k}", kind) for k, kind in enumerate(body.joints)]
        place = {"pos": self.rng.uniform(-0.12, 0.12, 3), "quat": self.maybe(self.rng.normal(size=4))}
        if "gravcomp" in self.plan.extras:
            place["gravcomp"] = self.maybe(self.between(0.5, 1.5))
        inside = tag("body", *joints, geom, self.site(f"s{i}"), *self.children(i), name=f"b{i}", **place)
        if "mocap" in self.plan.extras and body.parent < 0 and body.joints != ("free",):
            return tag("body", tag("body", inside, **self.place()), mocap="true", **self.place())
        return inside

    def place(self):
        return {"pos": self.rng.uniform(-0.05, 0.05, 3), "quat": self.rng.normal(size=4)}

    def site(self, name):
        return tag("site", name=name, **self.place()) if {"loops", "sites"} & set(self.plan.extras) else ""

    def ends(self, count):
        """Of bodies, in which the world's is the last."""
        return self.rng.permutation(len(self.plan.bodies) + 1)[:count].tolist()

    def loops(self):
        soft = {"solref": [0.2, 1], "solimp": [0.7, 0.9, 0.5]}
        for kind in ("connect", "weld", "connect") if "loops" in self.plan.extras else ():
            a, b = sorted(self.ends(2))
            own = {"torquescale": self.maybe(self.between(0.02, 0.2))} if kind == "weld" else {}
            if self.maybe(True):
                yield tag(kind, site1=f"s{a}", site2=f"s{b}", **own, **soft)
            else:
                bodies = {"body1": f"b{a}", "body2": f"b{b}" if b < len(self.plan.bodies) else None}
                yield tag(kind, **bodies, anchor=self.rng.uniform(-0.1, 0.1, 3), **own, **soft)

    def on_sites(self):
        """Spatial tendons. Motors on them and on sites go to the actuators."""
        for name in ("p0", "p1") if "sites" in self.plan.extras else ():
            path = [tag("site", site=f"s{i}") for i in self.ends(3)]
            if self.maybe(True):
                path += [tag("pulley", divisor=2), *(tag("site", site=f"s{i}") for i in self.ends(2))]
            passive = self.passive(0.2, joint=False) | {"solreflimit": [0.2, 1]}
            if self.plan.integrator == "implicitfast":
                passive["damping"] = None
            self.actuators.append(tag("motor", tendon=name))
            self.actuators.append(tag("motor", site=f"s{self.ends(1)[0]}", gear=self.between([-1] * 6, 1)))
            yield tag("spatial", *path, name=name, range=self.maybe([0, 0.3]), **passive)

    def children(self, parent):
        return [self.body(i) for i, body in enumerate(self.plan.bodies) if body.parent == parent]

    def pairs(self):
        solid = [i for i, body in enumerate(self.plan.bodies) if self.collides(body)]
        for b in solid if self.plan.self_collision == "pairs" else ():
            for a in solid:
                if a < b and self.plan.bodies[b].joints:
                    friction = self.between([0.3, 0.3, 0.005, 0.005, 0.005], [1.3, 1.3, 0.05, 0.02, 0.02])
                    yield tag("pair", geom1=f"g{a}", geom2=f"g{b}", friction=friction, **self.surface())

    def xml(self):
        normal = [*self.rng.uniform(-0.4, 0.4, 2), 1] if self.plan.tilted else None
        floor = self.geom(type="plane", size=[0, 0, 1], zaxis=normal, contype=0, conaffinity=1)
        world = tag("worldbody", floor, *self.children(-1), self.site(f"s{len(self.plan.bodies)}"))
        options = {"integrator": self.plan.integrator, "impratio": self.maybe(self.between(1, 10))}
        options |= self.extra("elliptic", cone="elliptic")
        if hasattr(mujoco, "mjtFricMix"):
            options |= self.extra("mixing", fricmix=self.rng.choice(["geometric", "min"]), solmix="series")
        if self.plan.integrator == "Euler":
            options |= self.extra("fluid", density=100, viscosity=0.1, wind=[1, 0.5, 0])
        return tag(
            "mujoco",
            tag("compiler", angle="radian"),
            tag("option", timestep=0.004, **options),
            tag("asset", *self.meshes),
            world,
            tag("contact", *self.pairs()),
            tag("tendon", *self.tendons(), *self.on_sites()),
            tag("equality", *self.equalities(), *self.loops()),
            tag("actuator", *self.actuators),
        )


def grow(plan, count=48):
    """The model, and states in which it touches its floor, or itself, but not deeply."""
    rng, spec = np.random.default_rng(plan.seed), mujoco.MjSpec.from_string(Writer(plan).xml())
    model = spec.compile()
    data = mujoco.MjData(model)
    poses = [_pose(model, rng) for _ in range(12 * count)]
    clearances = np.array([_clearances(model, data, qpos) for qpos in poses])
    free = model.jnt_type[model.body_jntadr[model.body_rootid[model.geom_bodyid[1:]]]] == 0
    level = 0.0 if free.all() else np.quantile(clearances[:, ~free].min(1), 0.2) + 0.002
    normal = np.zeros(3)
    mujoco.mju_rotVecQuat(normal, [0, 0, 1], model.geom_quat[0])
    spec.geoms[0].pos = level * normal
    model = spec.compile()
    for qpos, clearance in zip(poses, clearances):
        for joint in np.flatnonzero(model.jnt_type == 0):
            own = model.body_rootid[model.geom_bodyid[1:]] == model.jnt_bodyid[joint]
            drop = clearance[own].min() - level + rng.uniform(0, 0.01)
            qpos[model.jnt_qposadr[joint] :][:3] -= drop * normal
    poses.sort(key=lambda qpos: _rank(model, data, qpos))
    qvel = rng.normal(0, 0.5, (count, model.nv))
    return model, States.of(poses[:count], qvel, rng.uniform(-1, 1, (count, model.nu)))


def _pose(model, rng):
    qpos = model.qpos0.copy()
    for kind, at in zip(model.jnt_type.tolist(), model.jnt_qposadr):
        if kind == int(mujoco.mjtJoint.mjJNT_FREE):
            quat = rng.normal(size=4)
            qpos[at + 3 : at + 7] = quat / np.linalg.norm(quat)
            qpos[at : at + 2] += rng.uniform(-0.1, 0.1, 2)
        elif kind == int(mujoco.mjtJoint.mjJNT_BALL):
            quat = rng.choice([-1, 1]) * np.array([1, *rng.uniform(-0.35, 0.35, 3)])
            qpos[at : at + 4] = quat / np.linalg.norm(quat)
        else:
            qpos[at] = rng.uniform(-0.9, 0.9) * (0.1 if kind == int(mujoco.mjtJoint.mjJNT_SLIDE) else 1)
    return qpos


def _clearances(model, data, qpos):
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    return [mujoco.mj_geomDistance(model, data, 0, geom, 10, None) for geom in range(1, model.ngeom)]


def _rank(model, data, qpos):
    """Touching first, then shallow, then with the most contacts."""
    data.qpos = qpos
    mujoco.mj_fwdPosition(model, data)
    return not data.ncon, int(-data.contact.dist.min(initial=0) / 0.02), -data.ncon
