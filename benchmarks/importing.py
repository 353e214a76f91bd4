"""Imports real robots with no flags, and tests that each faces forward and stands.

    python benchmarks/importing.py mujoco_menagerie/unitree_go1/go1.xml robots/solo_description icub.urdf=-x

A folder stands for its URDF and MJCF files that have legs. A robot's true forward axis is x, as ROS has it,
unless its path ends in =AXIS. Neither test takes the import's word: the frame is compared with MuJoCo's own
reading of the file, and the standing is simulated here.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import mujoco
import numpy as np

from footwork import UserError, import_robot, robots
from footwork.robots import Robot
from footwork.robots.robot import without_warnings
from footwork.sim2real import plant


def descriptions(path: Path) -> list[Path]:
    """The file, or the robots' files in a folder, without Menagerie's scenes and its variants for MJX."""
    files = sorted([*path.rglob("*.urdf"), *path.rglob("*.xml")])
    return [x for x in files if not x.name.startswith(("scene", "package")) and "mjx" not in x.name] or [path]


def faces_forward(robot: Robot, source: Path, axis: str) -> bool:
    """Whether the file's `axis` has become x, and the feet mirror each other from left to right."""
    spec = plant.read_spec(source, robot.joint_names, robot.name)
    root, anchors = plant.root_body(spec, robot.joint_names[0]), []
    # The import moves a wheel's joint along its axle, so wheels are left out.
    names = [name for name, x in robot.joints.items() if x.mode == "position"]
    for model, is_source in ((spec.compile(), True), (robot.model, False)):
        data, base = mujoco.MjData(model), root.id if is_source else 1
        mujoco.mj_kinematics(model, data)
        points = np.array([data.joint(name).xanchor for name in names]) @ data.xmat[base].reshape(3, 3)
        anchors.append(points - points.mean(0))
    along = anchors[0][:, "xyz".index(axis[-1])] * (-1 if axis[0] == "-" else 1)
    sideways = np.cross([0, 0, 1], np.eye(3)["xyz".index(axis[-1])] * (-1 if axis[0] == "-" else 1))
    # A biped's joints may all have the same x, so y is compared too.
    errors = [along - anchors[1][:, 0], (anchors[0] @ sideways - anchors[1][:, 1]) * sideways.any()]
    data.qpos = robot.default_qpos
    mujoco.mj_kinematics(robot.model, data)
    feet = np.array([data.body(foot).xpos for foot in robot.feet])
    unmatched = np.linalg.norm(feet[:, None] * (1, -1, 1) - feet, axis=-1).min(1)
    size_m = np.ptp(anchors[1], axis=0).max()
    return bool(np.abs(errors).max() < 0.1 * size_m and unmatched.max() < 0.1 * size_m)


def stands(robot: Robot) -> bool:
    """Whether fixed targets keep it up for 5 s, on its feet alone. A biped's base only moves vertically."""
    spec = robot.spec()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos, data.ctrl[robot.actuator_ids] = robot.default_qpos, robot.default_joint_pos
    model.dof_armature[[0, 1, 3, 4, 5]] += 1e6 * (len(robot.feet) == 2)
    mujoco.mj_step(model, data, round(5 / model.opt.timestep))
    bodies = model.geom_bodyid[data.contact.geom]
    touching = {model.body(body).name for body in bodies[bodies.min(1) == 0].max(1)}
    is_up = data.qpos[2] > 0.8 * robot.default_qpos[2] and data.xmat[1, 8] > np.cos(0.25)
    return bool(is_up and touching == set(robot.feet) and not data.warning.number.any())


@without_warnings()
def main() -> None:
    """Print a table of the robots."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="+", help="files or folders, each with =AXIS if forward is not x")
    logging.disable(logging.WARNING)
    print("| File | kg | Motors | Feet | Symmetric | Faces forward | Stands |\n|---|---|---|---|---|---|---|")
    results = []
    for path, _, axis in (x.partition("=") for x in parser.parse_args().paths):
        for source in descriptions(Path(path)):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    report, robot = import_robot(source, folder), robots.load(Path(folder))
                    if not robot.feet and source != Path(path):
                        continue
                    results.append(
                        (faces_forward(robot, source, axis or "x"), stands(robot))
                        if robot.feet
                        else (False, False)
                    )
                except (UserError, ValueError) as error:
                    results.append((False, False))
                    print(f"| {source.name} | | | | | | {error} |", flush=True)
                    continue
            forward, up = ("yes" if x else "no" for x in results[-1])
            cells = (
                f"{report.mass_kg:.3g}",
                len(robot.joints),
                len(robot.feet),
                "yes" if robot.sides else "no",
            )
            verdict = up if results[-1][1] else f"no: {report.standing}"
            print("|", " | ".join(map(str, (source.name, *cells, forward, verdict))), "|", flush=True)
    print(f"\n{sum(map(all, results))} of {len(results)} face forward and stand.")


if __name__ == "__main__":
    main()
