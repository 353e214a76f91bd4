import subprocess
import sys
from collections import defaultdict
from dataclasses import replace

import mujoco
import numpy as np
import pytest
import rerun as rr

from footwork.errors import UserError
from footwork.formats.recording import Ground, Recording, Scene
from footwork.replay import Streamer, geometry, open_stream, show, viewer
from footwork.replay.plots import limbs

# Rerun drops what it cannot log with only a warning.
pytestmark = pytest.mark.filterwarnings("error")

TRUNK, FOOT = r"01_trunk\ \/\ one", r"..\/foot\ \*"


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)


def drawn(recording, folder):
    """What Rerun's reader finds in the saved file: {entity: {column: rows}}."""
    show(recording, folder / "a.rrd")
    return read(folder / "a.rrd")


def read(path):
    found = defaultdict(lambda: defaultdict(list))
    for chunk in rr.chunk.RrdReader(path).stream():
        batch = chunk.to_record_batch()
        for name, column in zip(batch.schema.names, batch.columns):
            found[chunk.entity_path][name.rpartition(":")[2]] += column.to_pylist()
    return {path: dict(columns) for path, columns in found.items()}


def matrix(xyzw):
    out = np.zeros(9)
    mujoco.mju_quat2Mat(out, np.array([xyzw[3], *xyzw[:3]], float))
    return out.reshape(3, 3)


def test_the_file_holds_the_poses_and_series_that_went_in(recording, tmp_path):
    found = drawn(recording, tmp_path)
    trunk = found[f"/world/bodies/{TRUNK}"]
    np.testing.assert_allclose([time.total_seconds() for time in trunk["time"]], np.arange(20) / 100)
    np.testing.assert_array_equal(np.squeeze(trunk["translation"]), recording.body_pos_w[:, 1])
    np.testing.assert_array_equal(
        np.squeeze(trunk["quaternion"])[:, [3, 0, 1, 2]], recording.body_quat_w[:, 1]
    )
    for path, values in {
        "/commands/01_vy/00_actual": recording.actuals["vy"],
        "/commands/01_vy/01_commanded": recording.commands["vy"],
        f"/contacts/00_{FOOT}": np.linalg.norm(recording.contact_force_w[:, 2], axis=1),
        "/joints/00_Joints/00_knee": recording.joint_pos[:, 0],
        "/joints/00_Joints/01_knee": recording.joint_target[:, 0],
        "/torques/00_Joints/00_knee": recording.joint_torque[:, 0],
    }.items():
        np.testing.assert_array_equal(np.squeeze(found[path]["scalars"]), values, path)
    rewards = [columns for path, columns in found.items() if path.startswith("/rewards/")]
    np.testing.assert_equal({c["names"][0][0]: np.squeeze(c["scalars"]) for c in rewards}, recording.rewards)
    np.testing.assert_array_equal(found["/world/scan"]["positions"], recording.scan_points_w)
    assert len(rr.chunk.RrdReader(tmp_path / "a.rrd").blueprints()) == 1


@pytest.mark.parametrize("steps", [1, 7])
def test_a_stream_of_chunks_draws_what_the_whole_recording_does(recording, tmp_path, steps):
    stream = open_stream(recording.title)
    stream.save(tmp_path / "live.rrd")
    streamer = Streamer(stream)
    for start in range(0, recording.steps, steps):
        streamer.send(recording.cut(start, start + steps))
    streamer.flush()
    stream.disconnect()
    live, whole = read(tmp_path / "live.rrd"), drawn(recording, tmp_path)
    # These depend on steps that are still to come.
    ahead = ("/follower", "/world/ground", "/world/trail", "/world/forces", "/rewards", "/__")
    for path, columns in whole.items():
        if path.startswith(ahead):
            assert path in live or path.startswith("/rewards")
            continue
        for name in columns.keys() - {"RowId", "rerun.controls.RowId", "time"}:
            np.testing.assert_equal(live[path][name], columns[name], f"{path} {name}")
        times = [[time.total_seconds() for time in x.get("time", [])] for x in (live[path], columns)]
        np.testing.assert_allclose(*times, atol=2e-6)
    assert len(rr.chunk.RrdReader(tmp_path / "live.rrd").blueprints()) == 1


def test_speeds_and_torques_are_plotted_between_their_limits(recording, tmp_path):
    replace(recording, velocity_limit=[30.0], effort_limit=[45.0]).save(tmp_path / "a.rollout")
    found = drawn(Recording.load(tmp_path / "a.rollout"), tmp_path)
    speeds = np.squeeze(found["/speeds/00_Joints/00_knee"]["scalars"])
    np.testing.assert_array_equal(speeds, recording.joint_vel[:, 0])
    for plot, limit in (("speeds", 30), ("torques", 45)):
        line = found[f"/{plot}/00_Joints/limits"]
        assert {tuple(row) for row in line["scalars"]} == {(limit, -limit)}
        assert [line["time"][i].total_seconds() for i in (0, -1)] == [0, 0.19]


def test_a_recording_without_speeds_has_them_from_its_positions(recording, tmp_path):
    ramp, starts = 0.03 * (np.arange(20)[:, None] % 10), np.arange(20) % 10 == 0
    found = drawn(replace(recording, joint_vel=None, joint_pos=ramp, episode_start=starts), tmp_path)
    speeds = np.squeeze(found["/speeds/00_Joints/00_knee"]["scalars"])
    np.testing.assert_allclose(speeds, np.where(starts, np.nan, 3), rtol=1e-4)


def test_a_foots_height_is_its_soles_above_the_terrain_under_it(recording, tmp_path):
    slope = Ground(heights=np.array([[0, 2], [0, 2]]), half_extent=(2, 2))  # z = 1 + x / 2
    recording.body_pos_w[:, 2] = [(x, 0, 1.1 + x / 2) for x in np.linspace(-1, 1, 20)]
    found = drawn(
        replace(recording, scene=replace(recording.scene, ground=slope), foot_height_m=0.03), tmp_path
    )
    np.testing.assert_allclose(found[f"/heights/00_{FOOT}"]["scalars"], 7, atol=1e-3)


def test_shapes_are_drawn_where_mujoco_puts_them(model, data, recording, tmp_path):
    found = drawn(recording, tmp_path)
    for geom, kind in {1: "box", 2: "ellipsoid", 3: "cylinder", 5: "capsule", 6: "sphere"}.items():
        path = f"/world/bodies/{TRUNK}" if geom < 4 else f"/world/bodies/02_{FOOT}"
        body = {
            name: rows[-1][0] for name, rows in found[path].items() if name in ("translation", "quaternion")
        }
        solid = {name: rows[0][0] for name, rows in found[f"{path}/{kind}"].items()}
        axes, size = matrix(solid["quaternions"]), model.geom_size[geom]
        if kind == "capsule":  # in Rerun, it runs from its origin along z
            solid["centers"] = solid["translations"] + axes[:, 2] * solid["lengths"] / 2
        centre_w = body["translation"] + matrix(body["quaternion"]) @ solid["centers"]
        np.testing.assert_allclose(centre_w, data.geom_xpos[geom], atol=1e-6)
        np.testing.assert_allclose(
            (matrix(body["quaternion"]) @ axes).ravel(), data.geom_xmat[geom], atol=1e-6
        )
        if "half_sizes" in solid:
            np.testing.assert_allclose(solid["half_sizes"], size[0] if kind == "sphere" else size, atol=1e-6)
        else:
            np.testing.assert_allclose([solid["radii"], solid["lengths"] / 2], size[:2], atol=1e-6)


def test_arrows_point_along_the_heading_and_the_force(recording, tmp_path):
    recording.body_quat_w[:, 1] = np.sqrt(0.5), 0, 0, np.sqrt(0.5)  # facing +y
    found = drawn(recording, tmp_path)
    vx, vy = recording.commands["vx"], recording.commands["vy"]
    arrows_w = np.squeeze(found["/world/velocity/commanded"]["vectors"])
    np.testing.assert_allclose(arrows_w, 0.5 * np.stack([-vy, vx, 0 * vx], axis=1), atol=1e-6)
    forces = found[f"/world/forces/00_{FOOT}"]["vectors"]
    assert [len(arrows) for arrows in forces] == [1, 1, 1, 0, 0] * 4
    arrow_w, force_w = forces[6][0], recording.contact_force_w[6, 2]
    np.testing.assert_allclose(
        arrow_w / np.linalg.norm(arrow_w), force_w / np.linalg.norm(force_w), atol=1e-6
    )


def test_a_velocity_command_is_drawn_by_its_axis_whatever_its_name(recording, tmp_path):
    recording.body_quat_w[:, 1] = 1, 0, 0, 0
    series = {"height": np.full(20, 9.0), "sway": np.full(20, 0.4), "speed": np.full(20, 2.0)}
    axes = {"speed": "forward", "sway": "left"}
    replace(recording, commands=series, actuals=series, command_axes=axes).save(tmp_path / "a.rollout")
    found = drawn(Recording.load(tmp_path / "a.rollout"), tmp_path)
    np.testing.assert_allclose(np.squeeze(found["/world/velocity/actual"]["vectors"]), [[1, 0.2, 0]] * 20)
    assert "/world/velocity/actual" not in drawn(
        replace(recording, commands=series, actuals=series), tmp_path
    )


def test_the_viewer_runs_no_file_from_the_working_folder(tmp_path):
    (tmp_path / "rerun_cli.py").write_text("print('the wrong program')")
    done = subprocess.run([*viewer.VIEWER, "--version"], cwd=tmp_path, capture_output=True, text=True)
    assert rr.__version__ in done.stdout


def test_the_camera_keeps_up_without_shaking_and_jumps_at_a_reset(recording):
    time_s = np.arange(600) % 300 / 100
    steady_w = time_s[:, None] * [1.0, 0.5, 0]
    recording.body_pos_w = np.zeros((600, 3, 3))
    recording.body_pos_w[:, 1] = steady_w + 0.03 * np.sin(2 * np.pi * 2 * time_s)[:, None]
    recording.episode_start = time_s == 0
    assert np.abs(geometry.smooth_path_w(recording) - steady_w).max() < 0.005


def test_a_rollout_that_diverges_is_still_drawn(recording, tmp_path):
    recording.body_pos_w[12] = 1e7
    for array in (
        recording.body_pos_w,
        recording.body_quat_w,
        recording.contact_force_w,
        recording.joint_pos,
    ):
        array[15:] = np.nan
    found = drawn(recording, tmp_path)
    assert np.isfinite(found["/follower"]["translation"]).all()
    assert np.isfinite(found["/world/ground"]["vertex_positions"]).all()


def test_one_step_of_a_robot_with_nothing_to_plot_is_drawn(recording, tmp_path):
    arrays = {name: x[:1] for name, x in vars(recording).items() if isinstance(x, np.ndarray)}
    arrays |= {name: np.zeros((1, 0)) for name in ("joint_pos", "joint_target", "joint_torque")}
    nothing = {"commands": {}, "actuals": {}, "rewards": {}, "foot_names": (), "joint_names": ()}
    bare = replace(recording, **arrays, **nothing, scene=Scene(recording.scene.shapes, None))
    found = drawn(bare, tmp_path)
    assert len(found[f"/world/bodies/{TRUNK}"]["translation"]) == 1 and "/world/ground" not in found


def test_joints_are_plotted_limb_by_limb():
    legs = [f"{leg}_{part}" for leg in ("FL", "FR") for part in ("hip", "thigh", "calf")]
    assert limbs(legs) == [("FL", [0, 1, 2]), ("FR", [3, 4, 5])]
    leg = ["left_hip_x", "left_hip_y", "left_hip_z", "left_knee", "left_ankle_x", "left_ankle_y"]
    assert limbs([*leg, "waist_z"]) == [("left hip", [0, 1, 2]), ("left knee", [3, 4, 5]), ("waist", [6])]
    assert [joints for _, joints in limbs([f"j{i}" for i in range(7)])] == [[0, 1, 2, 3], [4, 5, 6]]


def test_without_a_display_the_error_names_the_flag(recording):
    with pytest.raises(UserError, match=r"no display.*--save"):
        show(recording)


def test_the_viewer_is_given_the_file_and_its_failure_is_reported(recording, monkeypatch, tmp_path):
    script = "import shutil, sys; shutil.copy(sys.argv[2], sys.argv[1]); sys.exit(3)"
    monkeypatch.setattr(viewer, "VIEWER", (sys.executable, "-c", script, str(tmp_path / "seen.rrd")))
    monkeypatch.setenv("DISPLAY", "unused")
    with pytest.raises(UserError, match=r"status 3.*--save"):
        show(recording)
    assert len(rr.chunk.RrdReader(tmp_path / "seen.rrd").recordings()) == 1


def test_a_bad_destination_is_refused_and_left_alone(recording, tmp_path):
    (tmp_path / "policy.onnx").write_text("weights")
    with pytest.raises(UserError, match=r"end in \.rrd"):
        show(recording, tmp_path / "policy.onnx")
    with pytest.raises(UserError, match="cannot write"):
        show(recording, tmp_path / "policy.onnx" / "a.rrd")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["weights"]
