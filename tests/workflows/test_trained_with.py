from dataclasses import replace

import pytest

import footwork
from tests.sim2real.arm import reach
from tests.workflows.runs import files, train_arm


def test_weights_do_not_meet_a_robot_that_was_edited_since(tmp_path):
    run, task = train_arm(tmp_path / "run").folder, reach()
    joints = {name: replace(j, action_scale=2 * j.action_scale) for name, j in task.robot.joints.items()}
    edited, before = replace(task, robot=replace(task.robot, joints=joints)), files(run)
    with pytest.raises(footwork.UserError, match="other action_scale"):
        footwork.export(run, force=True, task=edited)
    with pytest.raises(footwork.UserError, match="other action_scale"):
        train_arm(run, edited, resume=True, steps=200)
    assert files(run) == before


def test_a_run_resumes_on_another_number_of_threads(tmp_path):
    assert train_arm(train_arm(tmp_path / "run").folder, resume=True, steps=192, threads=2).steps == 192
