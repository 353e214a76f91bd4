"""Skeletons for the tests: a scripted human on the rigs of several programs, and a robot's clip as BVH."""

from dataclasses import dataclass, field, replace

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from footwork.robots.reference import posed, qpos_of

Y_UP = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])  # from x forward and z up, to z forward and y up
SIDES = (("left", 1), ("right", -1))


def turn(axes, *angles):
    return Rotation.from_euler(axes, np.stack(np.broadcast_arrays(*angles), -1)).as_matrix()


@dataclass
class Rig:
    """Joints by their poses in the world, with z up and in metres. One without children is an end site."""

    fps: float
    names: list = field(default_factory=list)
    parents: list = field(default_factory=list)
    pos_w: list = field(default_factory=list)
    rot_w: list = field(default_factory=list)

    def add(self, name, parent, pos_w, rot_w):
        (
            self.names.append(name),
            self.parents.append(parent),
            self.pos_w.append(pos_w),
            self.rot_w.append(rot_w),
        )
        return len(self.names) - 1

    def nameless(self):
        numbers = np.random.default_rng(0).permutation(len(self.names))
        return replace(self, names=[f"n{number}" for number in numbers])

    def bvh(
        self,
        axes=Y_UP,
        unit=100,
        orders=("ZXY",),
        newline="\n",
        positions=False,
        rest_first=False,
        flip=False,
    ):
        """`axes` maps the world's to the file's, `orders` take turns, and `flip` reverses children."""
        pos, rot = unit * np.array(self.pos_w) @ axes.T, axes @ np.array(self.rot_w) @ axes.T
        lines, columns = ["HIERARCHY"], []

        def write(joint, indent):
            parent, order = self.parents[joint], orders[joint % len(orders)]
            children = [i for i, x in enumerate(self.parents) if x == joint]
            place, own = pos[joint], rot[joint]
            if parent >= 0:
                place = np.einsum("fji,fj->fi", rot[parent], place - pos[parent])
                own = rot[parent].transpose(0, 2, 1) @ own
            title = f"{'JOINT' if parent >= 0 else 'ROOT'} {self.names[joint]}" if children else "End Site"
            offset = " ".join(f"{x:.6f}" for x in place[0] * (parent >= 0))
            lines.extend(indent + x for x in (title, "{", f"  OFFSET {offset}"))
            if children:
                moves = positions or parent < 0 or np.ptp(place, axis=0).max() > 1e-3 * unit
                channels = [f"{x}position" for x in "XYZ" * bool(moves)] + [f"{x}rotation" for x in order]
                lines.append(f"{indent}  CHANNELS {len(channels)} {' '.join(channels)}")
                angles = Rotation.from_matrix(own).as_euler(order, degrees=True)
                if rest_first:
                    place, angles = np.vstack([place[:1], place]), np.vstack([np.zeros(3), angles])
                columns.extend([place] * bool(moves) + [angles])
            for child in children[:: -1 if flip else 1]:
                write(child, indent + "  ")
            lines.append(indent + "}")

        write(0, "")
        values = np.hstack(columns)
        lines += ["MOTION", f"Frames: {len(values)}", f"Frame Time: {1 / self.fps:.6f}"]
        return newline.join([*lines, *(" ".join(f"{x:.6f}" for x in row) for row in values), ""]).encode()


FPS, THIGH, SHIN, UPPER_ARM, FOREARM, ANKLE = 30, 0.43, 0.42, 0.29, 0.26, 0.07
STEP_S, HOP_S = (0.5, 0.9), (1.5, 1.9)


def performance():
    """A step with the left foot and a hop, while the trunk and arms move: each part's origin and rotation.

    A part's rotation is from standing with the arms down and the thumbs forward.
    """
    t = np.arange(round(2.4 * FPS)) / FPS
    zero, step = 0 * t, np.clip((t - STEP_S[0]) / np.ptp(STEP_S), 0, 1)
    stride = 0.25 * step**2 * (3 - 2 * step)
    hop = np.maximum(0, 9.81 / 2 * (t - HOP_S[0]) * (HOP_S[1] - t))
    crouch = sum(0.12 * np.exp(-(((t - at) / 0.1) ** 2)) for at in (HOP_S[0] - 0.12, HOP_S[1] + 0.12))
    parts = {
        "pelvis": (np.stack([stride / 2, zero, 0.89 + hop - crouch], 1), turn("z", 0.15 * np.sin(2 * t)))
    }

    def attach(name, parent, offset, rotation):
        pos, rot = parts[parent]
        parts[name] = (pos + rot @ offset, rot @ rotation)

    attach("chest", "pelvis", [-0.02, 0, 0.25], turn("zy", 0.3 * np.sin(3 * t), 0.2 * np.sin(t) ** 2))
    attach("head", "chest", [0.02, 0, 0.35], turn("z", 0.4 * np.sin(2.5 * t)))
    for side, y in SIDES:
        attach(f"{side}_collar", "chest", [0.02, 0.04 * y, 0.23], np.eye(3))
        swing = turn("YXZ", -0.5 - 0.4 * y * np.sin(3 * t), y * (0.6 + 0.3 * np.sin(2 * t)), 0.3 * np.sin(t))
        attach(f"{side}_upper_arm", f"{side}_collar", [0, 0.14 * y, 0], swing)
        attach(
            f"{side}_forearm",
            f"{side}_upper_arm",
            [0, 0, -UPPER_ARM],
            turn("y", -0.8 - 0.5 * np.sin(4 * t + y)),
        )
        attach(f"{side}_hand", f"{side}_forearm", [0, 0, -FOREARM], turn("z", 0.5 * np.sin(3 * t)))
        hip = parts["pelvis"][0] + parts["pelvis"][1] @ [0, 0.09 * y, 0]
        ankle = np.stack(
            [stride * (y > 0), zero + 0.12 * y, ANKLE + hop + 0.08 * np.sin(np.pi * step) * (y > 0)], 1
        )
        span = np.linalg.norm(hip - ankle, axis=1)
        up = (hip - ankle) / span[:, None]
        left = np.cross(up, [1, 0, 0]) / np.linalg.norm(np.cross(up, [1, 0, 0]), axis=1, keepdims=True)
        at_hip = np.arccos((THIGH**2 + span**2 - SHIN**2) / (2 * THIGH * span))
        at_knee = np.arccos((span**2 - THIGH**2 - SHIN**2) / (2 * THIGH * SHIN))
        parts[f"{side}_thigh"] = (hip, np.stack([np.cross(left, up), left, up], 2) @ turn("y", -at_hip))
        attach(f"{side}_shin", f"{side}_thigh", [0, 0, -THIGH], turn("y", at_knee))
        parts[f"{side}_foot"] = (ankle, turn("y", zero))
    return parts


PARTS = performance()
# Pelvis, spine, chest, neck, head, collar, arm, forearm, hand, thumb, finger, thigh, shin, foot and toe.
NAMINGS = {
    "mixamo": "Hips Spine Spine2 Neck Head {S}Shoulder {S}Arm {S}ForeArm {S}Hand {S}HandThumb {S}HandIndex "
    "{S}UpLeg {S}Leg {S}Foot {S}ToeBase",
    "xsens": "Hips Chest Chest4 Neck Head {S}Collar {S}Shoulder {S}Elbow {S}Wrist {S}Thumb {S}Finger "
    "{S}Hip {S}Knee {S}Ankle {S}Toe",
    "cmu": "root lowerback thorax upperneck head {l}clavicle {l}humerus {l}radius {l}wrist {l}thumb "
    "{l}fingers {l}femur {l}tibia {l}foot {l}toes",
    "biped": "Pelvis Spine Spine2 Neck Head {L}~Clavicle {L}~UpperArm {L}~Forearm {L}~Hand {L}~Finger0 "
    "{L}~Finger1 {L}~Thigh {L}~Calf {L}~Foot {L}~Toe0",
    "unreal": "pelvis spine_01 spine_03 neck_01 head clavicle_{l} upperarm_{l} lowerarm_{l} hand_{l} "
    "thumb_{l} index_{l} thigh_{l} calf_{l} foot_{l} ball_{l}",
    "smpl": "pelvis spine1 spine3 neck head {s}_collar {s}_shoulder {s}_elbow {s}_wrist {s}_thumb "
    "{s}_index {s}_hip {s}_knee {s}_ankle {s}_foot",
}


def human(naming="mixamo", rest="T", prefix="", extras=()):
    """The performance on a rig.

    `rest` is T or A for such a pose, `bones` for x along each bone, or `random`. `extras` may have: fingers,
    twists (in line), side twists, helpers (of no length), floor root (with IK targets), max (3ds Max's
    parents), tail, and no toes.
    """
    rig, random = Rig(FPS), np.random.default_rng(1)

    def axes(part):
        y = dict(SIDES).get(part.partition("_")[0], 0)
        if rest == "random":
            return Rotation.random(random_state=random).as_matrix() if "hand" not in part else last[0]
        if rest == "bones":
            rolled = turn("x", np.pi / 2 * y * ("hand" in part and "fingers" in extras))
            return turn("y", np.pi / 2 if y else -np.pi / 2) @ rolled
        return turn("x", -y * {"T": np.pi / 2, "A": 0.7}[rest] * any(x in part for x in ("arm", "hand")))

    def add(name, parent, part, offset=(0, 0, 0)):
        pos, rot = PARTS[part]
        last[0] = axes(part)
        return rig.add(prefix + name.replace("~", " "), parent, pos + rot @ offset, rot @ last[0])

    last, names, top = [None], NAMINGS[naming].split(), -1
    if "floor root" in extras:
        still = np.zeros_like(PARTS["pelvis"][0]), np.tile(np.eye(3), (len(PARTS["pelvis"][0]), 1, 1))
        top = rig.add("root", -1, *still)
        for target in ("foot", "hand"):
            group = rig.add(f"ik_{target}_root", top, *still)
            for side, _ in SIDES:
                part = f"{side}_{target}"
                add("end", add(f"ik_{target}_{side[0]}", group, part), part, (0.1, 0, 0))
    pelvis = add(names[0], top, "pelvis", (0, 0, 0.06))
    spine = add(names[1], pelvis, "pelvis", (-0.03, 0, 0.14))
    chest = add(names[2], spine, "chest")
    neck = add(names[3], chest, "chest", (0, 0, 0.26))
    add("end", add(names[4], neck, "head"), "head", (0, 0, 0.18))
    tail = pelvis
    for i in range(6 * ("tail" in extras)):
        tail = add(f"tail{i}", tail, "pelvis", (-0.1 - 0.2 * i, 0, 0))

    def limb(parent, side, names, parts, lengths):
        for name, part, length in zip(names, (f"{side}_{x}" for x in parts), lengths):
            if "helpers" in extras:
                parent = rig.add(f"{prefix}pivot{len(rig.names)}", parent, PARTS[part][0], rig.rot_w[parent])
            parent = add(name, parent, part)
            if length and "side twists" in extras:
                add("end", add(f"{name}_twist", parent, part, (0, 0, -0.4 * length)), part, (0, 0, -length))
            if length and "twists" in extras:
                parent = add(f"{name}Roll", parent, part, (0, 0, -0.5 * length))
        return parent

    for side, y in SIDES:
        own = [x.format(S=side.title(), s=side, L=side[0].upper(), l=side[0]) for x in names[5:]]
        collar = add(own[0], neck if "max" in extras else chest, f"{side}_collar")
        wrist = limb(collar, side, own[1:4], ("upper_arm", "forearm", "hand"), (UPPER_ARM, FOREARM, 0))
        for finger in range(5 if "fingers" in extras else 0):
            joint, x, z = wrist, 0.04 - 0.02 * finger, -0.09 if finger else -0.03
            for i in range(4):
                name = f"{own[5]}{finger}{i}" if finger else own[4] + "1" * i
                joint = add(name, joint, f"{side}_hand", (x, -0.002 * y * i**2, z - 0.03 * i))
        if "fingers" not in extras:
            add("end", wrist, f"{side}_hand", (0, 0, -0.17))
        joint = limb(
            spine if "max" in extras else pelvis, side, own[6:9], ("thigh", "shin", "foot"), (THIGH, SHIN, 0)
        )
        if "no toes" not in extras:
            joint = add(own[9], joint, f"{side}_foot", (0.14, 0, -0.06))
        add("end", joint, f"{side}_foot", (0, 0, -ANKLE) if "no toes" in extras else (0.2, 0, -0.06))
    return rig


def _links(robot, motion):
    qpos = qpos_of(robot, motion.root_pos_w, motion.root_quat_w, motion.joint_pos)
    rows = np.array([np.hstack([data.xpos, data.xmat]) for data in posed(robot.model, qpos)]).transpose(
        1, 0, 2
    )
    return rows[..., :3], rows[..., 3:].reshape(*rows.shape[:2], 3, 3)


def link_rig(robot, motion):
    """A joint for each link of a robot, with that link's name and axes."""
    model, rig, (pos_w, rot_w) = robot.model, Rig(motion.fps), _links(robot, motion)
    for body in range(1, model.nbody):
        rig.add(model.body(body).name, model.body_parentid[body] - 1, pos_w[body], rot_w[body])
    for body in set(range(1, model.nbody)) - set(model.body_parentid):
        rig.add("end", body - 1, pos_w[body] + rot_w[body] @ (2 * model.body_ipos[body]), rot_w[body])
    return rig


def humanlike_rig(g1, motion, at="roll", t_pose=False):
    """A G1 with one joint for each hip, shoulder, ankle and wrist, on the link that `at` names."""
    model, rig, (pos_w, rot_w) = g1.model, Rig(motion.fps), _links(g1, motion)
    rest = mujoco.MjData(model)
    for side, y in SIDES * t_pose:
        rest.joint(f"{side}_shoulder_roll_joint").qpos, rest.joint(f"{side}_elbow_joint").qpos = (
            y * np.pi / 2,
            np.pi / 2,
        )
    mujoco.mj_kinematics(model, rest)
    places = []

    def add(name, parent, link, turned_by=None, offset=(0, 0, 0)):
        body, turning = rest.body(link), rest.body(turned_by or link)
        places.append(body.xpos + body.xmat.reshape(3, 3) @ offset)
        pos = (
            rig.pos_w[parent] + rig.rot_w[parent] @ (places[-1] - places[parent]) if parent >= 0 else pos_w[1]
        )
        return rig.add(name, parent, pos, rot_w[turning.id] @ turning.xmat.reshape(3, 3).T)

    chest = add("Spine", add("Hips", -1, "pelvis"), "torso_link")
    add("end", add("Head", chest, "torso_link", offset=(0, 0, 0.35)), "torso_link", offset=(0, 0, 0.5))
    for side, _ in SIDES:
        name, link = side.title(), f"{side}_{{}}_link".format
        joint = add(f"{name}UpLeg", 0, link(f"hip_{at}"), link("hip_yaw"))
        joint = add(f"{name}Foot", add(f"{name}Leg", joint, link("knee")), link("ankle_roll"))
        add("end", joint, link("ankle_roll"), offset=(0.12, 0, -0.035))
        joint = add(f"{name}Arm", chest, link(f"shoulder_{at}"), link("shoulder_yaw"))
        joint = add(
            f"{name}Hand", add(f"{name}ForeArm", joint, link("elbow")), link(f"wrist_{at}"), link("wrist_yaw")
        )
        add("end", joint, link("wrist_yaw"), offset=(0.1, 0, 0))
    return rig


def robot_rigs(g1, motion):
    """A G1's clip as BVH files of several kinds."""
    links, x_up = link_rig(g1, motion), np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])
    mixed = ("XYZ", "YZX", "ZYX", "XZY", "YXZ")
    return {
        "every link, metres, z up": links.bvh(np.eye(3), 1),
        "every link, nameless, inches, mixed orders, CRLF": links.nameless().bvh(Y_UP, 39.37, mixed, "\r\n"),
        "human names, centimetres, y up": humanlike_rig(g1, motion).bvh(),
        "on the pitch links, nameless, -x up, CR": humanlike_rig(g1, motion, "pitch")
        .nameless()
        .bvh(x_up, 1000, mixed, "\r"),
        "on the yaw links, T-pose": humanlike_rig(g1, motion, "yaw", True).bvh(orders=("ZYX",), flip=True),
    }
