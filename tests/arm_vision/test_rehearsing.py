"""The emulator in a task's scene: its layout, its tracker, its verdict, and markers for any objects."""

import json
import math
import shlex
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch

from footwork.cli import emulate_command, markers_command
from footwork.errors import UserError
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.emulator import stickers, studio
from footwork.sim2real.emulator.plant import PlantSettings
from footwork.sim2real.emulator.so101 import server
from footwork.sim2real.emulator.task_plant import TaskPlant
from footwork.sim2real.runtime.driver import MotorCommand
from footwork.sim2real.runtime.inputs import Tick
from footwork.sim2real.runtime.vision import markers, printing, rig, sources
from footwork.sim2real.runtime.vision.objects import ask_tracker
from footwork.tasks import registry
from footwork.tasks import tabletop as kit
from footwork.tasks.env import Env
from footwork.workflows.rehearsing import Rehearsal
from tests.arm_vision.test_markers import on_paper_mm
from tests.feetech.arms import so101, toy, toy_bytes
from tests.runtime.processes import WAIT_S, footwork

task_named = cache(registry.make)


def workshop(robot="so101"):
    """An L, whose only large face is far from its origin, a brick and a tray."""
    boxes = (((0.03, 0.03, 0.02), (0.03, 0.015, 0)), ((0.06, 0.008, 0.02), (0, 0, 0)))
    items = [kit.block("ell", boxes), kit.box("brick", (0.04, 0.024, 0.03), (0.1, 0.1, 0.1))]
    table = kit.Tabletop(robot, [*items, tray := kit.container("tray", (0.07, 0.07, 0.015))])
    return table.task("workshop", kit.placing(table, items[1], tray))


def hold(plant, target, seconds):
    plant.command(MotorCommand(np.array(target, float), plant.robot.kp, plant.robot.kd))
    for _ in range(round(seconds / 0.02)):
        plant.advance(0.02)


@cache
def expert_targets():
    task = replace(task_named("lift"), randomizers={})
    env = Env(task, 1, backend="mujoco", threads=1, seed=3, auto_reset=False)
    start, targets = env.sim.qpos[0].numpy().copy(), []
    for _ in range(task.episode_steps):
        env.drive(target := task.expert(env.world))
        targets.append(target[0].numpy())
    assert env.ended.succeeded
    return start, np.array(targets)


@pytest.mark.parametrize("squeezes", [True, False])
def test_the_verdict_is_of_the_episodes_end_and_not_of_the_stop_that_follows(squeezes):
    (start, targets), plant = expert_targets(), TaskPlant(task_named("lift"), PlantSettings(seed=3))
    np.testing.assert_allclose(plant.data.qpos, start)
    hold(plant, plant.robot.default_joint_pos, 0.6)
    assert plant.verdict()["success"] is None
    for target in (*targets, targets[-1], targets[-1]):
        hold(plant, target if squeezes else [*target[:-1], 0.9], 0.1)
    assert (plant.data.body("red_cube").xpos[2] > 0.06) == squeezes
    hold(plant, [*targets[-1, :-1], 0.9], 0.6)
    verdict = plant.verdict()
    assert plant.data.body("red_cube").xpos[2] < 0.02
    assert verdict["success"] is squeezes and verdict["episode_seconds"] == 4
    assert (verdict["first_success_seconds"] is not None) == squeezes


def test_a_ramp_starts_no_episode_and_slack_motors_end_one():
    plant = TaskPlant(task_named("so101-reach"))
    pose = plant.robot.default_joint_pos
    for target in (pose + 0.2, pose):
        hold(plant, target, 0.5)
    assert plant.verdict()["success"] is None
    hold(plant, pose + 0.05, 0.56)
    plant.command(plant.applied._replace(torque_on=False))
    for _ in range(20):
        plant.advance(0.02)
    assert plant.verdict()["episode_seconds"] == 0.5


def test_a_legged_robot_is_switched_on_where_its_task_starts_it():
    task = task_named("go2-walk")

    def start(world, ids):
        qpos, qvel = task.start(world, ids)
        qpos[:, :2], qpos[:, 3:7] = torch.tensor([3.0, -2.0]), torch.tensor([0.6, 0, 0, 0.8])
        return qpos, qvel

    plant = TaskPlant(replace(task, start=start))
    np.testing.assert_allclose(plant.data.qpos[:7], [3, -2, plant.robot.lying_height_m, 0.6, 0, 0, 0.8], 1e-5)
    np.testing.assert_allclose(plant.data.qpos[plant.qpos_ids], plant.robot.lying_joint_pos)


@pytest.mark.parametrize("name", ["push", "stack"])
def test_the_tracker_gives_what_the_tasks_sensors_do_in_training(name):
    task, random = task_named(name), np.random.default_rng(0)
    env = Env(task, 20, backend="mujoco", threads=1)
    qpos, quats = env.sim.qpos.numpy().copy(), random.normal(size=(20, 4))
    qpos[:, 9:13] = quats / np.linalg.norm(quats, axis=1, keepdims=True)
    env.sim.set_state(qpos, 0 * env.sim.qvel)
    env.world.refresh()
    bodies = zip(env.sim.body_pos_w.double().numpy(), env.sim.body_quat_w.double().numpy())
    served = [list(studio.poses(task, task.model, *x).values()) for x in bodies]
    for key, truth in (("pos", task.objects.pos), ("yaw", task.objects.yaw)):
        np.testing.assert_allclose([[x[key] for x in row] for row in served], truth(env.world), atol=1e-4)


def test_poses_are_served_as_late_as_asked():
    plant = TaskPlant(task_named("lift"))
    with closing(studio.CameraServer(plant, {}, plant.task, delay_ms=60)) as served:
        for step in range(6):
            plant.data.qpos[6] = 0.3 + step / 100
            plant.advance(0.02)
            served.update()
        assert ask_tracker(f"{served.url}/objects")["red_cube"].pos[0] == pytest.approx(0.32, abs=1e-4)


def test_markers_that_are_fitted_to_the_cubes_are_the_default_ones():
    task, usual = task_named("so101-pick"), markers.STICKERS
    fitted = markers.stickers_of(rig.Rig(tracked=stickers.tracked_objects(task.model, task.objects.names)))
    for name, sticker in fitted.items():
        assert sticker[:4] == usual[name][:4] and sticker.offset == usual[name].offset


@pytest.mark.slow
def test_objects_of_any_shape_are_found_by_their_markers():
    task, sizes = workshop(so101()), {"object_pos": 9, "object_yaw": 2, "object_seen": 3}
    policy, seen = toy(sizes, objects=task.objects.names), 0
    for seed in range(2):
        rehearsal = Rehearsal(task, physical=PlantSettings(seed=seed), by_markers=True)
        plant, settings = rehearsal.plant, server.Settings()
        with closing(rehearsal.serve(server.create(settings, plant), settings)) as served:
            rigged = rig.read(Path(served.deploy_flags["rig"]))
            with closing(sources.Vision(policy, rigged)) as vision:
                vision.open()
                found = vision.read(Tick(0.0, "ready", None, {}, True))
        assert math.hypot(*rigged.tracked["ell"].offset_m[:2]) > 0.02 > rigged.tracked["tray"].height_m
        for i in np.flatnonzero(found["object_seen"]):
            body, seen = plant.data.body(task.objects.names[i]), seen + 1
            np.testing.assert_allclose(found["object_pos"][3 * i :][:3], body.xpos, atol=0.002)
            turn = found["object_yaw"][i] - math.atan2(body.xmat[3], body.xmat[0]) if i < 2 else 0
            assert abs(math.remainder(turn, math.tau)) < 0.05
    assert seen >= 5


@pytest.mark.slow
def test_markers_prints_a_tasks_objects_and_keeps_what_the_rig_says(tmp_path, capsys):
    own = {"marker": 0, "marker_m": 0.03, "width_m": 0.04, "height_m": 0.03, "offset_m": [0.01, 0, 0.015]}
    (given := tmp_path / "rig.json").write_text(
        json.dumps({"cameras": {"scene": {"source": "none"}}, "tracked": {"brick": own}})
    )
    markers_command.run(["--task", f"{__file__}:workshop", "--rig", str(given), "--out", f"{tmp_path}/w.pdf"])
    written = rig.read(tmp_path / "w.json")
    assert list(written.tracked) == ["ell", "brick", "tray"] and written.cameras == rig.read(given).cameras
    assert "brick, marker 0: its centre is at x 10, y 0, z 15 mm" in capsys.readouterr().out
    printed = on_paper_mm(printing.sticker_page(markers.stickers_of(written)))
    for x in written.tracked.values():
        assert np.ptp(printed[x.marker], axis=0).mean() == pytest.approx(1000 * x.marker_m, abs=0.3)
    with pytest.raises(UserError, match="declares no objects"):
        markers_command.run(["--task", "so101-reach", "--out", f"{tmp_path}/r.pdf"])


def test_another_model_of_the_arm_goes_into_the_scene(tmp_path):
    spec = so101().spec()
    spec.body("shoulder").pos[2] += 0.01
    (tmp_path / "taller.xml").write_text(spec.to_xml())
    usual, taller = (
        TaskPlant(task_named("lift"), PlantSettings(model=x)) for x in (None, tmp_path / "taller.xml")
    )
    for name, rise_m in (("gripper", 0.01), ("red_cube", 0)):
        np.testing.assert_allclose(
            taller.data.body(name).xpos - usual.data.body(name).xpos, [0, 0, rise_m], atol=1e-5
        )


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("so101 --task lift --scene cubes", "leave out --scene"),
        ("so101 --tracker markers", "name one with --task"),
        ("so101 --task lift --command 1", "has no commands"),
        ("so101 --task so101-reach --tracker markers", "markers need objects"),
        ("so101 --task lift --env.episod-s 3", "did you mean --env.episode-s"),
        ("so101 --task lift --policy go2-walk", "cannot run on lift"),
    ],
)
def test_flags_that_do_not_fit_are_refused(line, words):
    with pytest.raises(UserError, match=words):
        emulate_command.run(line.split())


def test_a_policy_file_does_not_make_the_emulator_run_its_tasks_code(tmp_path):
    (tmp_path / "policy.onnx").write_bytes(toy_bytes(task="unnamed.py:make"))
    assert PolicyFile(tmp_path / "policy.onnx").info.task == "unnamed.py:make"
    with pytest.raises(UserError, match="runs only if you name it"):
        emulate_command.run(["so101", "--policy", str(tmp_path)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "so101 --task so101-reach --env.episode-s 2",
        "so101 --task so101-pick --picture-height 240",
        "go2 --task go2-walk --domain 171 --command 0.5 0 0 --env.episode-s 2",
    ],
)
def test_the_printed_line_runs_a_shipped_policy_for_a_whole_episode(line, tmp_path):
    with footwork("emulate", *line.split(), "--lockstep", "--json") as robot:
        words = shlex.split(json.loads(robot.stdout.readline())["deploy_line"])
        with footwork(*words[1:], "--auto", cwd=tmp_path) as driver:
            _, errors = driver.communicate(timeout=WAIT_S)
        assert driver.returncode == 0, errors
        report = json.loads(robot.communicate("quit\n", timeout=WAIT_S)[0])
    assert report["episode_seconds"] == float(words[-1]) - 0.5
    if "objects" not in report:
        assert report["success"] is True
        return
    # This pair fails now and then, so the verdict is held against where the named cube lies.
    named = list(report["objects"].values())[np.argmax(report["command"])]
    assert report["success"] <= (math.dist(named["pos"][:2], report["objects"]["target"]["pos"][:2]) < 0.03)
