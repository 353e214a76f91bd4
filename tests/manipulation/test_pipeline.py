"""demos, imitate, finetune, eval and replay in a row, tiny, with a text encoder that the test makes."""

import shutil
import signal

import numpy as np
import pytest

import footwork
from footwork import UserError, robots
from footwork.cli import main
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.dataset import Dataset, write_dataset
from footwork.formats.recording import Recording
from footwork.formats.vla.base import BaseFile, View
from footwork.formats.vla.text_encoder import TextEncoder
from footwork.workflows.loading import arm_of
from footwork.workflows.training.monitoring import Progress
from tests.manipulation.conftest import TABLE, answer


@pytest.fixture(scope="module")
def made(tiny_base):
    folder = tiny_base.parent
    flags = f"--base {tiny_base} --demos {folder}/demos --envs 3 --steps 213 --episodes 2 --residual.bound 1"
    return folder, answer(f"finetune so101-pick --out {folder}/run {flags}")


def test_an_embedding_is_the_mean_of_its_tokens(encoder):
    expected = TABLE[[1, 4]].mean(0)
    np.testing.assert_allclose(
        TextEncoder(str(encoder))(["red cube"])[0], expected / np.linalg.norm(expected)
    )
    for text in (" ", "red " * 300):
        with pytest.raises(UserError, match="must not be blank or over 256 tokens"):
            TextEncoder(str(encoder))([text])
    with pytest.raises(UserError, match="cannot load the text encoder"):
        TextEncoder(str(encoder / "onnx"))


def test_a_stopped_imitation_exports_and_then_resumes(made, encoder, tmp_path, monkeypatch, capsys):
    tiny = f"--text-encoder {encoder} --updates 10 --head-updates 3 --batch 4 --views 1 --paraphrases 5"
    tiny += " --threads 1 --network.image-size 16 --network.hidden-sizes 8"
    command, run = f"imitate {made[0]}/demos --out {tmp_path}/run", tmp_path / "run"
    answer(f"imitate {made[0]}/demos --out {tmp_path}/unbroken {tiny}")
    with monkeypatch.context() as patch:
        patch.setattr(
            Progress, "update", lambda _, done, *__: done == 7 and signal.raise_signal(signal.SIGINT)
        )
        assert answer(f"{command} {tiny}")["updates"] == 8
    assert f"to go on: footwork {command} --resume" in capsys.readouterr().err

    other = Dataset(made[0] / "demos", arm := arm_of(robots.so101()))
    write_dataset(tmp_path / "other", list(other.episodes())[::-1], fps=other.fps, arm=arm)
    for line, words in (
        (f"{command} --resume --batch 5", "batch was 4 and is now 5"),
        (f"imitate {tmp_path}/other --out {run} --resume", "other demonstrations"),
        (f"imitate {made[0]}/demos --out {tmp_path}/unbroken --resume", "has finished"),
        (f"imitate {made[0]}/demos --out {made[0]}/run --resume", "no imitation to resume"),
    ):
        assert main(line.split()) == 2 and words in capsys.readouterr().err
    assert answer(f"{command} --resume")["updates"] == 13
    assert (run / "base.onnx").read_bytes() == (tmp_path / "unbroken/base.onnx").read_bytes()
    assert sorted(path.name for path in run.iterdir()) == ["base.onnx", "logs", "settings.json"]


def test_the_base_file_repeats_its_demonstrations_without_the_encoder(made, monkeypatch):
    monkeypatch.setattr(
        TextEncoder, "__init__", lambda *_: pytest.fail("a stock instruction loaded the encoder")
    )
    base = BaseFile(made[0] / "base")
    for episode in Dataset(made[0] / "demos", arm_of(robots.so101())).episodes():
        plan = base(View(episode.images, episode.joint_pos, [episode.instruction] * len(episode.joint_pos)))
        ahead, now = episode.joint_target[4:], episode.joint_pos[:-4]
        assert np.abs(plan.action_chunk[:-4, 4] - ahead).mean() < 0.6 * np.abs(now - ahead).mean()
    assert len(base.info.language.embeddings) == 18


def test_demonstrations_seed_the_buffer_from_their_own_starts(made):
    folder, result = made
    buffer = Checkpoint(max(folder.glob("run/checkpoints/*"))).read("learner", "buffer")
    episodes = list(Dataset(folder / "demos", arm_of(robots.so101())).episodes(images=False))
    joint_pos = buffer["seen"][:6, :, :6] + robots.so101().default_joint_pos
    expected = np.stack([episode.joint_pos[:6] for episode in episodes], 1)
    # Once the tiny base is further off than the residual's bound, that joint cannot follow any more.
    saturated = np.abs(buffer["action"][:6]) >= 1
    follows = saturated.cumsum(0) - saturated == 0
    assert follows.mean() > 0.8
    np.testing.assert_allclose(joint_pos[follows], expected[follows], atol=0.12)
    assert np.abs(expected[-1] - expected[0]).max() > 0.3
    assert (
        result["before"]["interval"][1] > result["before"]["success_rate"] == result["after"]["success_rate"]
    )


def test_the_pair_runs_from_its_folder_and_under_other_names(made, tmp_path, capsys):
    options = "--episodes 2 --env.episode-s 0.5"
    expected = answer(f"eval {made[0]}/run {options}")
    shutil.copy(made[0] / "run/policy.onnx", tmp_path / "a.onnx")
    assert main(f"eval {tmp_path}/a.onnx".split()) == 2
    assert "is not beside it; give --base" in capsys.readouterr().err
    assert answer(f"eval {tmp_path}/a.onnx --base {made[0]}/base {options}") == expected
    shutil.copy(made[0] / "base/base.onnx", tmp_path / "b.onnx")
    assert answer(f"eval {tmp_path}/a.onnx {options}") == expected
    assert str(made[0]).encode() not in (tmp_path / "a.onnx").read_bytes()


def test_a_replay_has_the_cameras_the_words_and_both_actions(made, tmp_path):
    text, rollout, rrd = "# the *blue* block/cube", tmp_path / "a.rollout", tmp_path / "a.rrd"
    files = ["--record", str(rollout), "--save", str(rrd)]
    assert main(["replay", str(made[0] / "run"), "--seconds", "0.5", "--instruction", text, *files]) == 0
    recording = Recording.load(rollout)
    assert recording.instructions == (text,) * 5
    assert [x.std() > 10 for x in recording.images.values()] == [True, True]
    assert np.array_equal(recording.base_action, recording.joint_target)  # it has not begun to learn
    assert rrd.stat().st_size > 10_000


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("demos so101-pick --out {0}/demos", "not an empty folder"),
        ("demos go2-walk --out {0}/new", "has no cameras or instructions or expert"),
        ("imitate {0}/demos --out {0}/base", "already holds a run"),
        ("imitate {0}/nothing --out {0}/new", "nothing"),
        ("finetune so101-pick --out {0}/new", "needs --base"),
        (
            "finetune go2-walk --base {0}/base --out {0}/new",
            "whose joints are not those of go2",
        ),
        ("finetune so101-pick --base {0}/run/policy.onnx --out {0}/new", "is itself a residual"),
        (
            "finetune so101-pick --base {0}/base --demos {0}/demos --algo ppo --envs 2 --out {0}/new",
            "replay buffer",
        ),
        ("finetune so101-pick --base {0}/base --demos {0}/demos --envs 3 --steps 9 --out {0}/new", "210"),
        ("eval go2-walk --base {0}/base", "not a residual"),
        ("eval go2-walk --instruction run", "instruction"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(made, capsys, line, words):
    before = sorted(made[0].rglob("*"))
    assert main(line.format(made[0]).split()) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]
    assert sorted(made[0].rglob("*")) == before


def test_a_base_file_is_not_taken_for_a_policy(made):
    with pytest.raises(UserError, match="is a base policy"):
        footwork.PolicyFile(made[0] / "base/base.onnx")
