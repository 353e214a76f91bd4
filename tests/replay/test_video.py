"""Videos: the pixels against MuJoCo's ray casting, and the files as a player reads them."""

import json
from dataclasses import replace
from pathlib import Path

import av
import gymnasium
import mujoco
import numpy as np
import pytest
from PIL import Image, ImageSequence

import footwork
from footwork.cli import main
from footwork.errors import UserError
from footwork.formats.recording import Ground, Scene, Shape
from footwork.formats.video import VideoSettings
from footwork.replay import scene_of
from footwork.replay.video.camera import Camera
from footwork.replay.video.encoding import write_video
from footwork.replay.video.filming import Film
from footwork.replay.video.rasterizer import rasterize
from footwork.replay.video.renderer import BACKDROP, Layer, render
from footwork.replay.video.triangles import Solids, mapped, terrain_near
from tests.workflows.aim import Aim

SMALL = ["--video.width", "64", "--video.height", "48"]
SHAPES = """
<mujoco>
  <asset>
    <mesh name="wedge" vertex="0 0 0  .4 0 0  0 .3 0  0 0 .5"/>
    <hfield name="hills" nrow="3" ncol="4" size="4 3 .4 .1" elevation="0 1 0 .5  .2 0 .9 0  1 .3 0 .6"/>
  </asset>
  <worldbody>
    <geom type="hfield" hfield="hills" pos=".3 0 -.9" euler="0 0 20"/>
    <body euler="10 20 30">
      <geom type="box" size=".2 .1 .15" pos="0 -.6 0" euler="10 20 30"/>
      <geom type="ellipsoid" size=".1 .2 .3" euler="50 0 10"/>
      <geom type="cylinder" size=".12" fromto="0 .3 0 .2 .6 .2"/>
      <geom type="capsule" size=".08" fromto=".3 -.3 -.2 0 .4 -.3"/>
      <geom size=".15" pos="0 -.3 .4"/>
      <geom type="mesh" mesh="wedge" pos="-.3 .7 -.2"/>
    </body>
  </worldbody>
</mujoco>
"""


def decoded(path):
    with av.open(f"file:{path}") as file:
        return np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)], int)


def film(recording, **settings):
    return Film(recording, VideoSettings(**settings), (96, 64))


def red(image):
    return (image[..., 0] > 90) & (image[..., 1] < 70)


def test_depths_are_those_of_mujocos_rays():
    """The terrain reaches behind the camera."""
    model = mujoco.MjModel.from_xml_string(SHAPES)
    data, scene = mujoco.MjData(model), scene_of(model)
    mujoco.mj_forward(model, data)
    camera = Camera(np.zeros(3), 0.3, 0.4, 2.5, 1, 60, 44)
    solids_w, _ = Solids(scene.shapes, scene.meshes).posed(data.xpos, data.xquat)
    corners = np.dstack([solids_w, terrain_near(scene.ground, np.zeros(3), 9)]) - camera.eye_w[:, None, None]
    ours = rasterize(mapped(camera.projection(), corners), None, 44, 60).nearness
    theirs, geoms, hit = np.zeros_like(ours), np.zeros(ours.shape, int), np.zeros(1, np.int32)
    for row, column in np.ndindex(ours.shape):
        ray = np.linalg.solve(camera.projection(), [column, row, 1])
        theirs[row, column] = max(0, 1 / mujoco.mj_ray(model, data, camera.eye_w, ray, None, 1, -1, hit))
        geoms[row, column] = hit[0]
    for geom in range(model.ngeom):  # a round shape has facets, and so differs along its outline
        assert np.isclose(ours, theirs, rtol=0.004)[geoms == geom].mean() > 0.9, geom
    assert np.isclose(ours, theirs, rtol=0.004).mean() > 0.985


def test_a_shadow_lies_under_a_body_and_edges_are_antialiased():
    box = Shape("box", 0, size=(0.2, 0.2, 0.02), pos=(0, 0, 0.2), quat=(1, 0, 0, 0), rgba=(1, 0, 0, 1))
    solids = Solids([box], ())
    camera = Camera(np.zeros(3), 0.4, 0.3, 2.0, 1, 96, 64)

    def image(ground, x):
        return render(camera, ground, Layer(*solids.posed(np.array([[x, 0, 0]]), np.eye(1, 4)), solids.rgba))

    shaded, bare = image(Ground(), 0.0), image(Ground(), 99.0)
    assert (shaded[32, 48] < 0.7 * bare[32, 48]).all()
    np.testing.assert_array_equal(shaded[-1], bare[-1])
    green = image(None, 0.0)[..., 1] / (255 * BACKDROP[1])
    assert ((green > 0.3) & (green < 0.85)).sum() > 20


def test_the_camera_keeps_a_fast_robot_in_view_while_the_floor_moves(recording):
    recording.body_pos_w[:, 1:, 0] += 0.37 * np.arange(20)[:, None]
    shot = film(recording)
    first, last = shot.frame(0), shot.frame(0.19)
    for seen in (red(first), red(last)):
        assert seen.sum() > 30 and not (seen[[0, -1]].any() or seen[:, [0, -1]].any())
    assert np.abs(first[-4:].astype(int) - last[-4:]).max() > 8


def test_frames_between_steps_are_interpolated_but_not_across_a_reset(recording):
    still = replace(recording.cut(0, 1), scene=replace(recording.scene, ground=None))

    def turned(*angles):
        steps = [
            replace(still, body_quat_w=np.tile([np.cos(x / 2), np.sin(x / 2), 0, 0], (1, 3, 1)))
            for x in angles
        ]
        joined = steps[0].followed_by(steps[1]).followed_by(steps[2])
        return replace(joined, episode_start=[True, False, True])

    shot = film(turned(0, 2 * np.pi + 1, 0.5))  # the second quaternion has the opposite sign
    assert np.abs(shot.frame(0.005).astype(int) - shot.frame(0.02)).mean() < 0.05
    assert np.abs(shot.frame(0.01).astype(int) - shot.frame(0.02)).mean() > 0.5
    assert np.abs(shot.frame(0.015).astype(int) - shot.frame(0.01)).mean() < 0.01


@pytest.mark.filterwarnings("error")
def test_a_rollout_that_diverges_is_still_filmed(recording):
    recording.body_pos_w[15:], recording.body_quat_w[15:] = np.nan, np.nan
    shot = film(recording)
    assert red(shot.frame(0.05)).any() and not red(shot.frame(0.17)).any()


def test_an_mp4_is_h264_in_yuv420p_with_true_colours_and_its_index_first(tmp_path):
    frames = np.broadcast_to(
        np.uint8([(200, 30, 30), (20, 180, 60), (90, 110, 240)])[:, None, None], (3, 32, 48, 3)
    )
    write_video(path := tmp_path / "take:1.mp4", frames, 12.5)
    with av.open(f"file:{path}") as file:
        stream = file.streams.video[0]
        assert (stream.codec_context.name, stream.pix_fmt, stream.average_rate) == ("h264", "yuv420p", 12.5)
    assert np.abs(decoded(path) - frames).max() <= 5
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")


def test_a_gif_loops_keeps_time_and_keeps_a_rare_colour(tmp_path):
    frames = np.random.default_rng(0).integers(90, 200, (30, 40, 60, 1), np.uint8).repeat(3, 3)
    frames[:, 5, 5] = 255, 0, 0
    write_video(tmp_path / "a.gif", frames, 30)
    with Image.open(tmp_path / "a.gif") as gif:
        assert gif.info["loop"] == 0
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 1000
    assert np.abs(decoded(tmp_path / "a.gif") - frames).max() <= 6
    assert [path.name for path in tmp_path.iterdir()] == ["a.gif"]


@pytest.mark.parametrize("name", ["a.mp4", "a.gif"])
def test_an_interrupted_video_leaves_the_old_file(name, tmp_path):
    def frames():
        yield np.zeros((16, 16, 3), np.uint8)
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_video(tmp_path / name, frames(), 25)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_command_and_the_function_film_a_policy_without_opengl(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    monkeypatch.chdir(tmp_path)
    line = "replay go2-walk --seconds 0.2 --save a.MP4 --record a.rollout --video.fps 10 --video.speed 0.5"
    assert main([*line.split(), *SMALL, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["save"] == "a.MP4"
    frames = decoded("a.MP4")
    assert frames.shape == (4, 48, 64, 3) and frames.min() < 90 and np.abs(frames[0] - frames[-1]).max() > 30
    footwork.play("a.rollout", "b.gif", video={"width": 64, "height": 48, "fps": 5})
    assert np.abs(decoded("b.gif")[0] - frames[0]).mean() < 5


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--save a.avi", ".mp4 or .gif"),
        ("--save a.mp4 --video.width 101", "even width"),
        ("--save a.mp4 --video.zoom 0", "--video.zoom"),
        ("--save a.gif --video.fps 60", "at most 50"),
        ("--save a.gif --video.speed 0.01 --video.height 4000", "too much for a GIF"),
        ("--save a.mp4 --fps 60", "--video.fps"),
        ("--save a.mp4 --width 64", "--video.width"),
        ("--save a.rrd --video.zoom 2", "--save FILE.mp4"),
        ("--save a.rollout/a.mp4", "cannot write"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(flags, cause, recording, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recording.save(Path("a.rollout"))
    assert main(["replay", "a.rollout", *flags.split()]) == 2
    (said,) = capsys.readouterr().err.splitlines()
    assert cause in said and len(list(tmp_path.iterdir())) == 1


def test_a_log_without_a_model_is_refused(recording, tmp_path):
    with pytest.raises(UserError, match="no model"):
        footwork.play(replace(recording, scene=Scene((), Ground())), tmp_path / "a.mp4")


class Painted(Aim):
    """Its image, of an odd size, is brighter at each step of an episode."""

    def __init__(self, render_mode=None, brightening=60):
        self.render_mode, self.brightening = render_mode, brightening

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        return super().step(action)

    def render(self):
        return np.full((21, 31, 3), self.brightening * self.steps, np.uint8)


Painted.metadata = {"render_modes": ["rgb_array"], "render_fps": 10}
gymnasium.register("Painted-v0", Painted, max_episode_steps=4)


def untrained(task, folder, **changes):
    return footwork.train(task, out=folder, steps=1, envs=1, threads=1, progress=False, **changes).folder


def test_a_gymnasium_environment_draws_its_own_frames_or_is_refused(tmp_path):
    run, path = untrained("gym:Painted-v0", tmp_path / "run"), tmp_path / "a.mp4"
    assert main(["replay", str(run), "--save", str(path), "--seconds", "0.6", "--video.fps", "20"]) == 0
    frames = decoded(path)
    assert frames.shape == (12, 22, 32, 3)
    np.testing.assert_allclose(frames.mean((1, 2, 3)), np.repeat([0, 60, 120, 180, 0, 60], 2), atol=3)
    with pytest.raises(UserError, match="cannot draw itself"):
        footwork.play(run, path, task="gym:Aim-v0")
    with pytest.raises(UserError, match="own camera"):
        footwork.play(run, path, video={"zoom": 2})


def test_an_environment_that_has_to_be_named_is_filmed_with_the_options_of_its_training(tmp_path):
    task, path = f"gym:{__name__}:Painted-v0", tmp_path / "a.mp4"
    run = untrained(task, tmp_path / "run", env={"options": '{"brightening": 30}'})
    footwork.play(run, path, task=task, video={"fps": 10})
    np.testing.assert_allclose(decoded(path).mean((1, 2, 3)), [0, 30, 60, 90], atol=3)


@pytest.mark.slow
def test_a_mujoco_environment_of_gymnasium_is_filmed_without_opengl(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    run, path = untrained("gym:Ant-v5", tmp_path / "run"), tmp_path / "a.mp4"
    assert main(["replay", str(run), "--save", str(path), "--seconds", "0.2", *SMALL]) == 0
    frames = decoded(path)
    assert len(frames) == 6 and (frames[..., 0] > frames[..., 2] + 20).any((1, 2)).all()  # the Ant is brown
