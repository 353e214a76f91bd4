"""A user's task goes through demos, imitate, finetune and eval."""

from dataclasses import replace

import numpy as np
import pytest

import footwork
from footwork import UserError
from footwork.cli import main
from footwork.formats.dataset import Dataset
from footwork.formats.vla.base import BaseFile
from footwork.tasks.residual import ResidualSettings, with_base
from footwork.workflows.loading import arm_of
from footwork.workflows.vla import finetune
from tests.manipulation import stacking
from tests.manipulation.test_pipeline import answer
from tests.manipulation.test_residual import Ramp

TASK = f"{stacking.__file__}:make"
TINY = {"views": 1, "updates": 2, "head_updates": 2, "batch": 4, "network.image_size": 16}
TINY |= {"network.channels": 4, "paraphrases": 2}
QUICK = {"envs": 2, "steps": 8, "threads": 1, "episodes": 2, "progress": False}


def test_a_task_in_a_file_goes_the_whole_way(tmp_path, encoder, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("footwork.workflows.vla.demos.BATCH", 2)
    assert answer(f"demos --episodes 2 --image-size 16 --env.episode-s 4.5 {TASK}")["tries"] == 2
    for episode in Dataset("demos", arm_of(stacking.make().robot)).episodes():
        red, blue = episode.extras["simulation.qpos"][-1, 6:].reshape(2, 7)[:, :3]
        np.testing.assert_allclose(red - blue, [0, 0, 0.025], atol=0.01)
        assert (episode.instruction, list(episode.images)) == (stacking.TEXT, ["top"])

    flags = " ".join(f"--{key.replace('_', '-')} {x}" for key, x in TINY.items())
    answer(f"imitate --task {TASK} --out base --text-encoder {encoder} {flags} demos")
    assert BaseFile("base").info.cameras["top"].pos == (0.4, 0, 0.3)
    short = "--episodes 2 --env.episode-s 0.5"
    alone = answer(f"eval --task {TASK} base {short}")
    answer(f"finetune --base base --out run --demos demos --envs 2 --steps 12 --threads 1 {short} {TASK}")
    inputs = footwork.PolicyFile("run/policy.onnx").inputs
    assert (inputs["object_pos"], inputs["object_yaw"], inputs["base_action"]) == ((6,), (2,), (6,))
    assert answer(f"eval run --task {TASK} {short}") == alone  # the residual has not begun to learn
    assert alone["task"] == "stacking.py:make" and alone["return"] > 0


def test_a_task_object_with_few_declarations_goes_the_whole_way(tmp_path, encoder):
    task, demos, base = stacking.bare(), tmp_path / "demos", tmp_path / "base"
    footwork.demonstrate(task, demos, episodes=2, image_size=16)
    assert [len(x.joint_pos) for x in Dataset(demos, arm_of(task.robot)).episodes()] == [3, 4]
    footwork.imitate(demos, task=task, out=base, text_encoder=str(encoder), progress=False, **TINY)
    done = footwork.finetune(task, base=base, out=tmp_path / "run", **QUICK)
    assert set(footwork.PolicyFile(done.policy).inputs) == {"joint_pos", "joint_vel", "base_action"}
    alone, corrected = (footwork.evaluate(x, task=task, episodes=2).metrics for x in (base, done.policy))
    assert alone == corrected and alone["episode_seconds"].mean == pytest.approx(0.35)


def test_a_dataset_never_runs_the_task_that_it_names(tmp_path, capsys):
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/footwork_task.txt").write_text(f"{tmp_path}/other.py:make")
    (tmp_path / "other.py").write_text("raise SystemExit('it ran')")
    assert main(["imitate", str(tmp_path), "--out", str(tmp_path / "base")]) == 2
    assert "give that as --task" in capsys.readouterr().err


@pytest.mark.parametrize("field", ["cameras", "instructions", "expert"])
def test_a_missing_declaration_is_named(tmp_path, field):
    task = replace(stacking.make(), **{field: {} if field == "cameras" else None})
    with pytest.raises(UserError, match=f"stack has no {field} for demonstrations; add {field}="):
        footwork.demonstrate(task, tmp_path / "new")
    if field != "expert":
        with pytest.raises(UserError, match=f"stack has no {field} for a base policy; add {field}="):
            with_base(task, Ramp(cameras=["top"]), ResidualSettings())
    assert not list(tmp_path.iterdir())


def test_a_later_rank_does_not_wait_for_the_policy_file(tmp_path, monkeypatch):
    trained = finetune.Finetuned(tmp_path, tmp_path / "not-exported-yet.onnx", 8, 1.0, 0, None, None)
    monkeypatch.setattr(finetune, "base_for", lambda *_: Ramp())
    monkeypatch.setattr(finetune, "train_with", lambda *_, **__: trained)
    monkeypatch.setenv("RANK", "1")
    done = footwork.finetune(TASK, base="ramp", out=tmp_path, **QUICK)
    assert (done.steps, done.before, done.after) == (8, None, None)
