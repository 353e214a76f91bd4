import pytest
import torch

from footwork.errors import UserError
from tests.policies.toys import Recall
from tests.policies.training import build, digest, finish, load, save, train


def test_the_teacher_trains_for_its_fraction_and_then_the_student_acts():
    class Watched(Recall):
        def step(self, action):
            taken.append(action)
            return super().step(action)

    taken, learner = [], build("distill", "gru", Watched, iterations=20, teacher_fraction=0.5, std=0)
    for _ in range(10):
        assert "kl" in learner.iterate()
    teacher = digest(learner.teacher.optimizer.tensors())
    taken.clear()
    assert learner.iterate()["action_error"] > 0.1
    # The new student hardly moves, where the teacher would go for the goal.
    assert torch.stack(taken).abs().max() < 0.02
    assert digest(finish(learner).teacher.optimizer.tensors()) == teacher


def test_a_run_resumed_for_longer_stays_with_the_student():
    learner = load(build("distill", "mlp", Recall, iterations=100), save(train("distill", "mlp", Recall)))
    steps = learner.steps
    assert "action_error" in learner.iterate()
    assert learner.steps > steps


def test_a_student_that_has_not_been_taught_is_not_handed_out():
    learner = build("distill", "mlp", Recall, iterations=20)
    learner.iterate()
    with pytest.raises(UserError, match="only the teacher"):
        learner.restore_actor(learner.settings, learner.env.spaces, learner.state_dict())
