"""`train --pixels` and `--guide` on a user's task, from the flags to the policy file."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest

import footwork
from footwork.cli import main
from footwork.errors import UserError
from footwork.formats.checkpoint import Checkpoint
from footwork.workflows.training.resolving import resolve
from tests.pixels import pointing
from tests.workflows.aim import AIM, HALF, MIDDLE, error_of
from tests.workflows.runs import newest

TASK, GUIDE = f"{pointing.__file__}:make", f"{pointing.__file__}:guide"
TINY = shlex.split(
    "--envs 4 --threads 1 --checkpoint-steps 16 --learner.horizon 4 --learner.network.hidden-sizes 8 "
    "--learner.critic-hidden-sizes 8 --learner.encoder.image-size 16 --learner.encoder.channels 4"
)
QUICK = {"envs": 4, "threads": 1, "progress": False}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    out = tmp_path_factory.mktemp("pixels") / "run"
    assert main(["train", TASK, "--pixels", "--guide", GUIDE, "--steps", "32", "--out", str(out), *TINY]) == 0
    return out


def test_the_policy_file_takes_images_and_no_tracker(trained):
    file = footwork.PolicyFile(trained / "policy.onnx")
    assert file.inputs == {"joint_pos": (2,), "image_top": (16, 16, 3), "image_side": (16, 16, 3)}
    assert file.info.cameras["top"].fovy_deg == 50 and set(file.info.inputs) == {"image_top", "image_side"}
    assert {"--pixels", "pointing.py:guide"} <= set(shlex.split(file.info.training.command))
    images = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    targets = file({"joint_pos": np.zeros((2, 2)), "image_top": images, "image_side": images})
    assert not np.array_equal(*targets)


def test_eval_and_replay_render_its_images(trained, tmp_path):
    assert footwork.evaluate(trained, task=TASK, episodes=2).metrics["return"].mean > 0
    assert main(["replay", str(trained), "--task", TASK, "--save", str(tmp_path / "a.rrd")]) == 0
    with pytest.raises(UserError, match="needs the camera 'top'"):
        footwork.evaluate(trained, task=replace(pointing.make(), cameras={}), episodes=1)


def test_a_run_resumes_as_if_unbroken_once_its_guide_is_named_again(trained, tmp_path, capsys):
    run = shutil.copytree(trained, tmp_path / "run")
    newest(run).unlink()
    resume = ["train", TASK, "--out", str(run), "--resume"]
    for flags, text in (([], "give it as --guide"), (["--guide", GUIDE, "--pixels", "top"], "pixels was []")):
        assert main(resume + flags) == 2 and text in capsys.readouterr().err
    assert main([*resume, "--guide", GUIDE]) == 0
    assert (run / "policy.onnx").read_bytes() == (trained / "policy.onnx").read_bytes()


def test_init_takes_the_encoder_and_the_actor(trained, tmp_path):
    # The first iteration only warms the critic up. Without the guide, the actions' noise and gain differ.
    started = footwork.train(TASK, pixels=True, init=trained, out=tmp_path, steps=16, **QUICK)
    assert started.init.actor == "copied"
    images = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    readings = {"joint_pos": np.zeros((2, 2)), "image_top": images, "image_side": images}
    new, old = (footwork.PolicyFile(x / "policy.onnx")(readings) for x in (tmp_path, trained))
    np.testing.assert_allclose(new, old, atol=1e-6)


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ("--pixels --algo sac", "sac cannot learn from pixels; use --algo ppo"),
        ("--guide lift --algo td3", "td3 cannot learn with a guide"),
        ("--pixels tip", "'tip'"),
        ("--guide lift", "joints are not those of arm"),
        ("--init RUN", "add --pixels"),
        ("--pixels top --init RUN", "give --pixels top side"),
        ("--pixels --init RUN --learner.encoder.channels 8", "channels to stay 4"),
        ("--pixels --init RUN/policy.onnx", "give --init its run's folder"),
        ("--pixels --init lift", "make it the --guide"),
        ("--learner.guide-weight 1", "unknown flag"),
    ],
)
def test_mistakes_get_one_line_and_leave_no_folder(flags, text, trained, tmp_path, capsys):
    flags = flags.replace("RUN", str(trained)).split()
    assert main(["train", TASK, "--envs", "2", "--steps", "2", "--out", str(tmp_path / "run"), *flags]) == 2
    assert text in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_neither_gymnasium_nor_a_residual_learns_from_pixels():
    with pytest.raises(UserError, match="has no cameras"):
        resolve({"task": AIM, "pixels": True})
    with pytest.raises(UserError, match="for `footwork train`"):
        resolve({"task": "lift", "base": "lift", "pixels": True})


@pytest.mark.parametrize("guide", ["never_run.py:act", "ws://127.0.0.1:9"])
def test_a_guide_that_only_a_file_names_is_not_run_or_contacted(guide, tmp_path):
    (file := tmp_path / "settings.json").write_text(json.dumps({"task": "lift", "guide": guide}))
    with pytest.raises(UserError, match="give it as --guide"):
        resolve({}, file=file)


def test_help_lists_the_settings_that_the_flags_bring(capsys):
    with pytest.raises(SystemExit):
        main(["train", "--pixels", "lift", "--guide", "lift", "--help"])
    text = capsys.readouterr().out
    assert all(
        x in text for x in ("--learner.encoder.image-size", "--learner.guide-weight", "--base-settings")
    )


@pytest.mark.slow
def test_a_function_guides_a_gymnasium_environment(tmp_path):
    def opposite(observation):
        return MIDDLE - HALF * (observation - 50) / 20

    learner = {
        "horizon": 8,
        "epochs": 4,
        "learning_rate": 5e-3,
        "guide_weight": 1000,
        "final_guide_fraction": 1,
    }
    run = footwork.train(AIM, guide=opposite, steps=640, learner=learner, out=tmp_path, **QUICK)
    assert error_of(run.policy) > 0.5  # twice what doing nothing has, and against the reward


@pytest.mark.slow
def test_a_guided_run_from_state_starts_another_and_a_policy_on_pixels_guides(trained, tmp_path):
    task, options = pointing.make(), QUICK | {"steps": 64}
    first = footwork.train(task, guide=trained, out=tmp_path / "a", **options)
    assert Checkpoint(newest(first.folder)).settings["learner"]["guide_weight"] > 0
    assert footwork.train(task, init=first.folder, out=tmp_path / "b", **options).init.actor == "copied"


@pytest.mark.slow
def test_an_exported_file_has_learnt_to_look(tmp_path):
    task, learner = (
        replace(pointing.make(), episode_s=1),
        {"encoder.image_size": 24, "horizon": 4, "minibatch": 64},
    )
    options = QUICK | {"envs": 32, "steps": 16_000, "learner": learner}
    run = footwork.train(task, pixels="top", guide=pointing.guide, out=tmp_path, **options)
    missed = {"missed": lambda world: (pointing.bearing(world)[:, 0] - world.joint_pos[:, 0]).abs()}
    scores = footwork.evaluate(run.policy, task=replace(task, metrics=missed), episodes=32)
    assert scores.metrics["missed"].mean < 0.1  # standing still has 0.3
