"""What every learner promises, with every kind of network."""

import json
import math
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch

from footwork.errors import UserError
from footwork.policies import LEARNERS
from footwork.sim2real.export.graph import to_onnx
from footwork.tasks.interface import Observations
from tests.policies.toys import Match, Offset, Recall, Survive
from tests.policies.training import CASES, SMALL, build, digest, finish, leaves, load, miss, save, train

every_case = pytest.mark.parametrize(("name", "kind"), CASES)
every_learner = pytest.mark.parametrize("name", LEARNERS)


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def trained(request):
    return train(*request.param, Offset, iterations=25)


def test_learns_a_known_answer_from_inputs_far_from_zero(trained):
    assert miss(trained.actor, Offset) < 0.04


def test_the_actor_from_a_checkpoint_exports_and_matches_the_live_one(trained):
    before = digest(trained.state_dict())
    actor = type(trained).restore_actor(
        trained.settings, Offset.spaces, {"actor": trained.state_dict()["actor"]}
    )
    example = {"observation": torch.zeros(1, 2), "state": torch.zeros(1, actor.memory_size)}
    model = to_onnx(actor, example, ["action", "next_state"])
    session = onnxruntime.InferenceSession(model.SerializeToString())

    env, memory = Offset(5), torch.zeros(5, actor.memory_size)
    file_memory = memory.numpy().copy()
    for step in range(100):
        if step == 40:
            memory, file_memory = 0 * memory, 0 * file_memory
        actor_obs = env.observations.actor
        with torch.no_grad():
            action, memory = trained.actor(actor_obs, memory)
        inputs = dict(zip((i.name for i in session.get_inputs()), (actor_obs.numpy(), file_memory)))
        file_action, file_memory = session.run(None, inputs)
        torch.testing.assert_close(torch.from_numpy(file_action), action, atol=1e-5, rtol=0)
        env.step(action)
    trained.value(env.observations)
    assert digest(trained.state_dict()) == before


@every_learner
def test_learns_in_bfloat16_with_the_mirror(name):
    learner = train(name, "mlp", Match, iterations=25, precision="bfloat16")
    assert miss(learner.actor, Match) < 0.04


@every_case
def test_a_time_out_is_bootstrapped_from_the_final_state_and_a_fall_is_not(name, kind):
    long = {"gamma": 0.9} | (
        {"tau": 1, "learning_rate": 0.03, "replay_ratio": 1} if name in ("sac", "td3") else {"horizon": 8}
    )
    if name == "sac":
        long["initial_temperature"] = 1e-3
    if name == "distill":
        long = {"teacher": SMALL["ppo"] | long, "teacher_fraction": 0.95, "horizon": 8}
    learner = train(name, kind, Survive, iterations=35, **long)
    safe, doomed, falling = [0.0, 0.0], [1.0, 0.0], [1.0, 7 / 8]
    actor_obs = torch.tensor([safe, doomed, falling])
    expected = torch.tensor([10, (1 - 0.9**8) / (1 - 0.9), 1])
    torch.testing.assert_close(learner.value(Observations(actor_obs, actor_obs)), expected, atol=0.5, rtol=0)


@every_learner
def test_a_gru_remembers_what_an_mlp_cannot(name):
    # Without memory, three steps in four are a guess, which costs 1/8.
    assert miss(train(name, "gru", Recall, iterations=35).actor, Recall) < 0.06
    assert miss(train(name, "mlp", Recall, iterations=8).actor, Recall) > 0.11


RESUME = """
import json, sys, torch
from pathlib import Path
from tests.policies.toys import Match
from tests.policies.training import build, finish, load, save
torch.set_num_threads(1)
for index, (name, kind, settings) in enumerate(json.loads(sys.argv[2])):
    path = Path(sys.argv[1], str(index))
    path.write_bytes(save(finish(load(build(name, kind, Match, seed=99, **settings), path.read_bytes()))))
"""


def test_a_run_resumed_in_a_new_process_equals_an_unbroken_one(tmp_path):
    # A horizon of 5 stops the run in mid-episode, with a memory to keep.
    cases = [(name, kind, {"horizon": 5}) for name, kind in CASES] + [
        ("ppo", "gru", {"schedule": "adaptive", "precision": "bfloat16"}),
        ("distill", "gru", {"teacher_fraction": 0.2, "teacher": {"network": {"kind": "gru"}, "horizon": 3}}),
    ]
    unbroken = []
    for index, (name, kind, settings) in enumerate(cases):
        learner = build(name, kind, Match, **settings)
        while learner.steps < learner.total_steps / 2:
            learner.iterate()
        (tmp_path / str(index)).write_bytes(save(learner))
        unbroken.append(save(finish(learner)))
    command = [sys.executable, "-c", RESUME, tmp_path, json.dumps(cases)]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2])
    assert [case for i, case in enumerate(cases) if (tmp_path / str(i)).read_bytes() != unbroken[i]] == []


@every_case
def test_the_seed_alone_fixes_the_weights(name, kind):
    digests = []
    for global_seed, seed in [(1, 0), (2, 0), (1, 1)]:
        before = torch.manual_seed(global_seed).get_state()
        digests.append(
            digest(train(name, kind, Match, iterations=4, seed=seed, envs=8).state_dict()["actor"])
        )
        assert torch.equal(torch.get_rng_state(), before)
    assert digests[0] == digests[1] != digests[2]


@every_case
def test_training_keeps_the_mirror(name, kind):
    learner, mirrors = train(name, kind, Match, iterations=4), Match.spaces.symmetry
    actor_obs, critic_obs = learner.env.observations
    memory = image_memory = torch.zeros(len(actor_obs), learner.actor.memory_size)
    for _ in range(3):
        action, memory = learner.actor(actor_obs, memory)
        image, image_memory = learner.actor(mirrors.actor(actor_obs), image_memory)
    assert action.abs().max() > 0.005
    torch.testing.assert_close(image, mirrors.action(action))
    reflected = Observations(mirrors.actor(actor_obs), mirrors.critic(critic_obs))
    torch.testing.assert_close(learner.value(reflected), learner.value(Observations(actor_obs, critic_obs)))


@every_learner
def test_a_non_finite_reward_is_counted_and_spoils_no_weight(name):
    class Poisoned(Match):
        def reward(self, action):
            return super().reward(action).index_fill(0, torch.tensor(0), math.nan)

    learner = build(name, "mlp", Poisoned)
    metrics = [learner.iterate() for _ in range(3)]
    assert metrics[-1]["skipped_updates"] > 0
    networks = {k: v for k, v in leaves(learner.state_dict()).items() if k.endswith(("value", "momentum"))}
    assert networks and all(tensor.isfinite().all() for tensor in networks.values())


@every_case
def test_one_environment_is_enough(name, kind):
    metrics = train(name, kind, Match, envs=1, iterations=2).iterate()
    assert metrics["skipped_updates"] == 0
    assert all(type(value) is float and math.isfinite(value) for value in metrics.values())


@every_learner
def test_collects_on_one_thread_and_restores_the_count(name):
    counts = set()

    class Watched(Match):
        def step(self, action):
            counts.add(torch.get_num_threads())
            return super().step(action)

    torch.set_num_threads(2)
    build(name, "mlp", Watched, envs=2).iterate()
    assert (counts, torch.get_num_threads()) == ({1}, 2)


@every_learner
def test_a_checkpoint_of_another_shape_is_refused(name):
    with pytest.raises(UserError, match=r"checkpoint's actor\.gru is missing"):
        load(build(name, "gru", Match), save(build(name, "mlp", Match)))
    with pytest.raises(UserError, match="another size"):
        load(build(name, "mlp", Match, envs=3), save(build(name, "mlp", Match)))


@pytest.mark.parametrize("cls", LEARNERS.values())
def test_the_gpu_preset_is_valid_and_every_setting_has_help(cls):
    settings = cls.Settings(**cls.gpu_preset.settings)
    assert cls.Settings.model_validate_json(settings.model_dump_json()) == settings
    bare = {name for name, field in cls.Settings.model_fields.items() if not field.description}
    assert bare == set()
