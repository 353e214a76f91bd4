"""PPO with a guide and from pixels, on toys whose answers are known."""

import pytest
import torch

from footwork.policies.algorithms.overlap import torch_threads
from footwork.policies.registry import learner_for
from footwork.tasks.interface import Images, Spaces
from tests.policies.toys import Match, Toy
from tests.policies.training import SMALL, digest, finish, load, miss, save

SIZE = 16
KINDS = [("mlp", False), pytest.param("gru", True, marks=pytest.mark.slow)]


class Unrewarded(Match):
    def reward(self, action):
        return torch.zeros(self.num_envs)


class Blind(Toy):
    """Only the critic and the camera see the goal."""

    spaces = Spaces(1, 2, 2)

    def look(self):
        return self.age[:, None] / self.limit, self.goal


class Dot:
    """A camera that shows the goal as a red dot."""

    names = ("top",)

    def __init__(self, env, landmarks=("goal",)):
        self.env, self.landmarks = env, landmarks

    def __call__(self, size):
        line, place = (2 * torch.arange(size) + 1) / size - 1, 1.5 * self.env.goal
        x, y = ((line - place[:, i, None]).square() for i in range(2))
        rgb = torch.full((len(place), 1, size, size, 3), 40, dtype=torch.uint8)
        rgb[:, 0, ..., 0] = 40 + 200 * (-(y[:, :, None] + x[:, None]) / 0.03).exp()
        shape = (len(place), 1, len(self.landmarks))
        return Images(rgb, torch.ones(shape), place[:, None, None].expand(*shape, 2), torch.zeros(*shape, 3))


def build(toy, *, guided=False, landmarks=None, iterations=10, envs=64, kind="mlp", **changes):
    env, aids, pixels = toy(envs), {}, landmarks is not None
    changes = SMALL["ppo"] | {"network": {"hidden_sizes": (32,), "gru_size": 8, "kind": kind}} | changes
    if guided:
        aids["guide"] = lambda begun: env.goal
    if pixels:
        aids["cameras"] = Dot(env, landmarks)
        small = {"optimizer": "soap", "learning_rate": 5e-3, "minibatch": 64, "epochs": 1}
        changes = changes | small | {"encoder": {"image_size": SIZE, "channels": 4}}
    cls = learner_for("ppo", pixels=pixels, guided=guided)
    steps = iterations * envs * changes["horizon"]
    return cls(env, cls.Settings(**changes), total_steps=steps, seed=0, device=torch.device("cpu"), **aids)


@pytest.mark.parametrize(("kind", "overlap"), KINDS)
def test_a_guide_teaches_what_no_reward_does(kind, overlap):
    options = {"kind": kind, "overlap": overlap, "iterations": 20}
    assert miss(finish(build(Unrewarded, guided=True, final_guide_fraction=1, **options)).actor, Match) < 0.01
    assert miss(finish(build(Unrewarded, **options)).actor, Match) > 0.1


def test_a_guide_of_no_weight_leaves_ppo_as_it_is():
    plain, guided = finish(build(Match)), finish(build(Match, guided=True, guide_weight=0))
    assert torch.equal(plain.optimizer.weights, guided.optimizer.weights)


def test_the_guides_weight_falls_along_a_cosine():
    learner = build(Match, guided=True, iterations=6, guide_weight=8, final_guide_fraction=0.5)
    weights = [learner.iterate()["guide_weight"] for _ in range(6)]
    assert [weights[i] for i in (1, 2, 3, 5)] == pytest.approx([7, 6, 5, 4])


def test_the_guides_gradient_is_that_of_the_mean_squared_error():
    def gradient(weight):
        learner = build(Match, guided=True, guide_weight=weight, final_guide_fraction=1, symmetry=False)
        learner._run_collect()
        batch, memory = learner._prepare(), learner.rollout.first_memory
        with torch.no_grad():
            gradients = learner._policy_term(batch, memory, batch.ended.numel(), learner._extras)[0]
        head, mean = learner.actor.mlp.head.weight.value, learner.actor.unroll(batch.actor_obs, memory, None)
        loss = torch.nn.functional.mse_loss(mean, learner.rollout.actor_obs)  # which is the goal
        return gradients[head], torch.autograd.grad(loss, head)[0]

    (with_guide, of_error), (without, _) = gradient(3), gradient(0)
    torch.testing.assert_close(with_guide - without, 3 * of_error)


@torch.no_grad()
def miss_by_sight(learner):
    env = Blind(256, seed=1)
    actor = type(learner).restore_actor(learner.settings, env.spaces, learner.state_dict())
    action = actor(env.observations.actor, torch.zeros(256, actor.memory_size), Dot(env)(SIZE).rgb[:, 0])[0]
    return float((action - env.goal).square().sum(1).mean())


@pytest.mark.parametrize(
    "landmarks", [("goal",), pytest.param((), marks=pytest.mark.slow)], ids=["landmark", "none"]
)
def test_the_reward_alone_teaches_an_actor_to_look(landmarks):
    learner = finish(build(Blind, landmarks=landmarks, iterations=25 if landmarks else 40))
    assert learner._extras["rgb"].dtype == torch.uint8
    assert miss_by_sight(learner) < 0.03  # one that ignores the image has 1/6


@pytest.mark.parametrize(("kind", "overlap"), KINDS)
def test_neither_a_resume_nor_the_threads_nor_the_global_seed_change_a_run(kind, overlap):
    def new():
        return build(Blind, guided=True, landmarks=("goal",), iterations=3, kind=kind, overlap=overlap)

    whole = finish(new())
    torch.manual_seed(1)
    with torch_threads(2):
        (first := new()).iterate()
        first.iterate()
    assert digest(finish(load(new(), save(first))).state_dict()) == digest(whole.state_dict())
