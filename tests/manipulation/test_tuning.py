"""Training a base's own weights, takeovers, and mixtures of datasets, all tiny."""

import signal
from dataclasses import replace

import numpy as np
import pytest
import torch

import footwork
from footwork import robots
from footwork.cli import main
from footwork.formats.dataset import Dataset, write_dataset
from footwork.formats.dataset.layout import ENVIRONMENT_STATE, QPOS, Demonstration
from footwork.formats.settings import overrides
from footwork.formats.vla.base import BaseFile, View
from footwork.policies.vla.flow_ppo import FlowSettings, NoisyFlow
from footwork.policies.vla.model import VLASettings
from footwork.sim2real.export.messages import parse_model
from footwork.sim2real.export.vla import _arrays, head_of
from footwork.tasks import registry
from footwork.tasks.env import Env
from footwork.tasks.tabletop import Arm
from footwork.tasks.vision.cameras import capture
from footwork.workflows.loading import arm_of, open_file
from footwork.workflows.training.monitoring import Progress
from footwork.workflows.vla.drivers import Driver
from footwork.workflows.vla.labelling import Labeller, things_of
from footwork.workflows.vla.rollouts import Student
from footwork.workflows.vla.sources import adapted, supervised_rows
from tests.manipulation.conftest import answer

SHORT = "--envs 4 --steps 72 --env.episode-s 0.6 --threads 1 --episodes 0"
METHODS = {"flow": "--flow.critic-warmup 1", "dagger": "--dagger.updates 9 --dagger.batch 8"}


def episodes_of(folder):
    return list(Dataset(folder, arm_of(robots.so101())).episodes())


def view_of(tiny_base):
    x = episodes_of(tiny_base.parent / "demos")[0]
    return View(x.images, x.joint_pos, [x.instruction] * len(x.joint_pos))


def test_the_head_in_torch_with_zero_step_noise_gives_the_files_own_chunks(tiny_base):
    base, view = BaseFile(tiny_base), view_of(tiny_base)
    student, joint_pos = Student(base, head_of(base), 4), torch.tensor(view.joint_pos).float()
    state = np.arange(len(joint_pos), dtype=np.float32)[:, None]
    noise = _arrays(parse_model(base.path.read_bytes()))["noises"][: len(state)]
    policy = NoisyFlow(student.head, FlowSettings(noise="sde", noise_level=0), 4)
    end, _ = policy.sample(
        student.inputs(view.images, joint_pos, view.instructions), noise, torch.Generator()
    )
    chunks = base(view.with_more({}, state)).action_chunk
    np.testing.assert_allclose(chunks, student.head.targets(end, joint_pos).detach(), atol=1e-5)
    assert np.array_equal(state[:, 0], np.arange(len(state)) + 1)
    assert np.abs(base(view.with_more({}, state)).action_chunk - chunks).max() > 1e-4  # the next noise


def test_a_stored_embedding_is_what_the_encoder_gives_and_a_long_instruction_is_refused(tiny_base):
    base, text = BaseFile(tiny_base), "put the red cube on the target"
    np.testing.assert_array_equal(base.embedding(text + " "), np.float32(base.info.language.embeddings[text]))
    with pytest.raises(footwork.UserError, match="has 60 tokens, and this base takes 40"):
        base.embedding("red " * 60)


@pytest.mark.parametrize("method", METHODS)
def test_a_stopped_run_resumes_to_the_same_file_with_only_the_head_changed(
    tiny_base, tmp_path, monkeypatch, capsys, method
):
    line = (
        f"finetune so101-pick --method {method} --base {tiny_base} {SHORT} {METHODS[method]} --out {tmp_path}"
    )
    assert answer(f"{line}/unbroken")["steps"] == 72
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "update", lambda *_: signal.raise_signal(signal.SIGINT))
        assert main(f"{line}/run".split()) == 130
    assert f"--out {tmp_path}/run --resume" in capsys.readouterr().err.splitlines()[-1]
    assert BaseFile(tmp_path / "run").info.training.steps == 48
    assert main(f"finetune --resume --out {tmp_path}/run --envs 5".split()) == 2
    assert answer(f"finetune --resume --out {tmp_path}/run --episodes 2")["after"]["success_rate"] == 0
    assert (tmp_path / "run/base.onnx").read_bytes() == (tmp_path / "unbroken/base.onnx").read_bytes()
    assert sorted(x.name for x in (tmp_path / "run").iterdir()) == ["base.onnx", "logs", "settings.json"]
    before, after = (BaseFile(x)(view_of(tiny_base)) for x in (tiny_base, tmp_path / "run"))
    assert np.array_equal(before.features, after.features)
    assert np.abs(before.action_chunk - after.action_chunk).max() > 1e-4
    assert str(tiny_base.parent).encode() not in (tmp_path / "run/base.onnx").read_bytes()


@pytest.mark.parametrize("teacher", [None, "so101-pick-state", "so101-pick"])
def test_a_teachers_chunk_is_what_it_then_does(teacher):
    from footwork.workflows.loading import with_its_base

    task, file = registry.make("so101-pick"), teacher and open_file(teacher)
    env = Env(with_its_base(task, file, None) if file else task, 3, auto_reset=False)
    driver = Driver(env, file, task.supervisor)
    driver.step(driver.targets() + 0.05)
    chunk, done = driver.chunk(5), []
    for _ in range(5):
        done.append(driver.targets())
        driver.step(done[-1])
    torch.testing.assert_close(chunk, torch.stack(done, 1))
    assert (chunk[:, -1] - chunk[:, 0]).abs().max() > 0.05


def test_an_expert_may_keep_its_targets_in_a_buffer(tmp_path):
    def creeping(world):
        return world.buffer("targets", 6, episodic=True).add_(0.01)

    task = replace(registry.make("so101-pick"), expert=creeping, episode_s=0.5)
    task = replace(task, success=lambda world: world.episode_steps > 3)
    wanted = np.tile(0.01 * np.arange(1, 6)[:, None], 6)
    np.testing.assert_allclose(Driver(Env(task, 1), None).chunk(5)[0], wanted, atol=1e-6)
    footwork.demonstrate(task, tmp_path, episodes=1, observations="objects")
    np.testing.assert_allclose(episodes_of(tmp_path)[0].joint_target, wanted, atol=1e-5)


def test_a_file_with_the_name_of_the_runs_copy_of_its_base_is_kept(tiny_base, tmp_path, capsys):
    mine = tmp_path / "initial.onnx"
    line = f"finetune so101-pick --method dagger {SHORT} {METHODS['dagger']} --out {tmp_path}"
    for contents, base in ((b"another policy", tiny_base), ((tiny_base / "base.onnx").read_bytes(), mine)):
        mine.write_bytes(contents)
        assert main(f"{line} --base {base}".split()) == 2 and "would overwrite" in capsys.readouterr().err
        assert mine.read_bytes() == contents
    assert answer(f"{line} --base {tiny_base}")["steps"] == 72  # as after a kill that left only the copy


@pytest.mark.slow
def test_takeovers_are_recorded_in_lerobots_column_and_learnt_from(tiny_base, tmp_path):
    line = f"demos so101-pick --policy {tiny_base} --takeovers 0.4 --episodes 3 --image-size 16"
    made = answer(f"{line} --env.episode-s 2.5 --observations both --out {tmp_path}/taken")
    taken = np.concatenate([x.intervention for x in episodes_of(tmp_path / "taken")])
    assert 0 < taken.sum() == made["expert_steps"] < len(taken) == 75
    first = episodes_of(tmp_path / "taken")[0]
    tracked, seen = first.extras[ENVIRONMENT_STATE][:, :3], first.extras[ENVIRONMENT_STATE][:, -4] > 0
    np.testing.assert_allclose(tracked[seen], first.extras[QPOS][seen, 6:9], atol=0.006)
    line = f"finetune so101-pick --method dagger --base {tiny_base} --demos {tmp_path}/taken --episodes 0"
    chunks = []
    for penalty in (0, 3):
        done = answer(
            f"{line} {METHODS['dagger']} --dagger.takeover-penalty {penalty} --out {tmp_path}/{penalty}"
        )
        chunks.append(BaseFile(done["policy"])(view_of(tiny_base)).action_chunk)
    assert np.abs(chunks[0] - chunks[1]).max() > 1e-4


@pytest.mark.parametrize(
    ("names", "words"),
    [("top=wirst", "did you mean 'wrist'"), ("scene=wrist", "two cameras the name 'scene'")],
)
def test_a_camera_name_that_cannot_apply_is_refused(tiny_base, encoder, tmp_path, capsys, names, words):
    line = (
        f"imitate {tiny_base.parent}/demos --out {tmp_path}/base --text-encoder {encoder} --cameras {names}"
    )
    tiny = "--updates 1 --head-updates 0 --network.image-size 16 --threads 1"
    assert main(f"{line} {tiny}".split()) == 2 and words in capsys.readouterr().err


def test_datasets_may_each_have_their_own_name_for_a_camera(tiny_base):
    dataset, sizes = Dataset(tiny_base.parent / "demos", arm_of(robots.so101())), {"hand": (16, 16)}
    episode = next(adapted(dataset, sizes, ["hand=wrist", "hand=gripper"], dataset.fps))
    assert np.array_equal(episode.images["hand"], next(dataset.episodes()).images["wrist"])


def test_steps_are_said_not_to_count_where_nothing_is_simulated(tiny_base, tmp_path, capsys):
    line = f"finetune so101-pick --method dagger --base {tiny_base} --out {tmp_path}/run --steps 5"
    assert main(f"{line} --demos {tmp_path}/none".split()) == 2
    assert "--dagger.updates counts, and not --steps" in capsys.readouterr().err


def test_a_chunk_is_imitated_only_as_far_as_the_supervisor_drove():
    episode = Demonstration("", np.zeros((5, 1)), np.zeros((5, 1)), {}, {}, np.array([0, 1, 1, 0, 1]) > 0)
    assert supervised_rows(episode, 3).tolist() == [[0, 0, 0], [1, 1, 0], [1, 0, 0], [0, 0, 0], [1, 1, 1]]


def test_labels_point_at_each_objects_own_pixels_and_name_what_went_where():
    task = registry.make("so101-stack")
    env, ids = Env(task, 8, auto_reset=False), torch.arange(8)
    labeller, first = Labeller(task, things_of(task), VLASettings(referents=3)), env.sim.qpos.clone()
    shot = capture(env.world, task.cameras, {"scene": (64, 64)}, ids)["scene"]
    labels = labeller(env.world, [shot], torch.zeros(8, 3))
    for i, name in enumerate(task.objects.bodies):
        for body, present, place in zip(shot.body, labels.present[:, 0, i], labels.place[:, 0, i]):
            pixels = np.argwhere(body == task.model.body(name).id)
            assert present == (len(pixels) >= 3)
            assert len(pixels) < 20 or np.abs(pixels.mean(0)[::-1] - (32 * place.numpy() + 31.5)).max() < 1.5
    for _ in range(task.episode_steps):
        env.drive(task.supervisor(env.world))
    solved, command = task.success(env.world), env.world.command
    referents = labeller.referents(torch.stack([first, env.sim.qpos], 1).numpy())
    expected = torch.stack([command[:, :3].argmax(1), command[:, 3:].argmax(1), 0 * ids + 4], 1)
    assert solved.sum() >= 7 and torch.equal(referents[solved], expected[solved])


@pytest.mark.slow
def test_real_and_simulated_datasets_of_several_tasks_mix(tiny_base, encoder, tmp_path, capsys):
    thrice = [
        Demonstration("wipe it", *(y.repeat(3, 0) for y in (x.joint_pos, x.joint_target)), images)
        for x in episodes_of(tiny_base.parent / "demos")
        for images in [{"front": x.images["scene"].repeat(3, 0), "wrist": x.images["wrist"].repeat(3, 0)}]
    ]
    write_dataset(tmp_path / "real", thrice, fps=30, arm=arm_of(robots.so101()))
    answer(f"demos lift --episodes 2 --image-size 16 --env.episode-s 5 --out {tmp_path}/lift")
    line = (
        f"imitate {tmp_path}/lift {tiny_base.parent}/demos {tmp_path}/real --out {tmp_path}/base --updates 2"
    )
    line += f" --text-encoder {encoder} --network.image-size 16 --head-updates 0 --threads 1 --paraphrases 3"
    assert main(line.split()) == 2 and "as --cameras scene=THEIRS" in capsys.readouterr().err
    assert answer(f"{line} --cameras scene=front")["episodes"] == 8
    info = BaseFile(tmp_path / "base").info
    assert (info.task, info.control_dt, info.training.task_settings["episode_s"]) == ("lift", 0.1, 5)
    assert {"wipe it", "lift the block", "put the red cube on the target"} <= info.language.embeddings.keys()
    line = f"finetune lift --more-tasks so101-pick --method flow --base {tmp_path}/base --out {tmp_path}/run"
    assert answer(f"{line} {SHORT} --episodes 2")["more"]["so101-pick"]["after"]["success_rate"] == 0


@pytest.mark.slow
def test_from_recorded_images_alone_it_learns_to_go_to_the_named_colour(encoder, tmp_path):
    random, colours = np.random.default_rng(0), ("red", "green", "blue")

    def episode():
        places, named, image = random.permutation(64)[:3], random.integers(3), np.zeros((8, 8, 3), np.uint8)
        image[places // 8, places % 8, [0, 1, 2]] = 200
        goal = np.pad([[places[named] // 8, places[named] % 8]], ((0, 0), (0, 4))) / 7
        return Demonstration(colours[named], 0 * goal, goal, {"top": image.repeat(2, 0).repeat(2, 1)[None]})

    write_dataset(tmp_path / "dots", [episode() for _ in range(400)], fps=10, arm=arm_of(robots.so101()))
    network = {"image_size": 16, "hidden_sizes": (64,), "chunk": 1, "channels": 16}
    sizes = {"updates": 500, "head_updates": 100, "foresight": 0, "network": network, "threads": 1}
    base = BaseFile(
        footwork.imitate(tmp_path / "dots", out=tmp_path / "base", text_encoder=str(encoder), **sizes).base
    )
    unseen = [episode() for _ in range(50)]

    def error(episodes):
        plans = [base(View(x.images, x.joint_pos, [x.instruction])) for x in episodes]
        return np.mean([np.abs(p.action_chunk - x.joint_target)[..., :2] for p, x in zip(plans, episodes)])

    assert error(unseen) < 0.08
    assert error([replace(x, instruction=colours[colours.index(x.instruction) - 1]) for x in unseen]) > 0.25


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--method ppo", "unknown method"),
        ("--method flow --base lift", "trains a base from `footwork imitate`"),
        ("--method flow --teacher expert", "--teacher is not for --method flow"),
        ("--method flow --flow.noise sde --flow.noise-level 0", "nothing is explored"),
        ("--method dagger --teacher expert expert", "one for each of the 1 tasks"),
        ("--method dagger --teacher go2-walk", "cannot run on so101-pick"),
        ("--method dagger --env.control.decimation 10", "acts every 0.1 s"),
        ("--method dagger --residual.bound 1", "unknown flag"),
        ("--settings {}/code.toml", "give it as --teacher"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(tiny_base, tmp_path, capsys, flags, words):
    (tmp_path / "code.toml").write_text(f"method = 'dagger'\nteacher = ['{tmp_path}/mine.py:act']")
    (tmp_path / "mine.py").write_text("raise SystemExit('it ran')")
    line = f"finetune so101-pick --base {tiny_base} --out {tmp_path}/run {flags.format(tmp_path)}"
    assert main(line.split()) == 2 and words in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_a_carried_cube_creeps_out_of_the_grasp_at_the_speed_that_is_set():
    sunk_m = []
    for speed in (0.0, 0.015):
        changes = {"randomization.grasp_slip_m_s": (speed, speed)}
        task = registry.make("lift", overrides.apply(registry.default_settings("lift"), changes))
        env, arm, rows = Env(task, 8, auto_reset=False), Arm(task.robot), []
        for _ in range(task.episode_steps):
            env.drive(task.expert(env.world))
            rows.append(torch.stack([task.objects.pos(env.world)[:, 0, 2], arm.tip(env.world).pos[:, 2]]))
        cube, hand = torch.stack(rows, 1)
        sunk_m.append((hand - cube).diff(dim=0)[(cube[1:] > 0.02) & (cube[1:] > cube[:-1])].median().item())
    assert sunk_m[1] - sunk_m[0] == pytest.approx(0.015 * task.control_dt, rel=0.2)
