"""Each stack's configuration gives the targets that a plain rewrite of its deploy code does."""

import json

import numpy as np
import pytest
import yaml

from footwork import robots
from footwork.cli import main
from footwork.errors import UserError
from footwork.sim2real.simulated import SimulatedRobots
from footwork.workflows.loading import task_for
from tests.foreign.samples import (
    JOINTS,
    KD,
    KP,
    MOTORS,
    POSE,
    SLOTS,
    act,
    assert_same_targets,
    gym_config,
    holosoma_config,
    imported,
    lab_code,
    lab_config,
    network,
    term,
)


def by_name(policy, key):
    return dict(zip(policy.info.joint_names, getattr(policy.info, key)))


@pytest.mark.parametrize("switches", [{}, {"use_gym_history": True, "scale_first": True}])
def test_unitree_rl_lab(tmp_path, switches):
    config = lab_config(history=3)
    config["observations"] = switches | config["observations"]
    whole_slice = "joint_ids: !!python/object/apply:builtins.slice [null, null, null]"
    text = yaml.dump(config, sort_keys=False).replace("joint_ids: null", whole_slice)
    policy = imported(tmp_path, network(135), text)
    assert_same_targets(policy, lambda: lab_code(act, 3, bool(switches), bool(switches)))
    assert by_name(policy, "kp") == dict(zip(MOTORS, KP)) and by_name(policy, "kd") == dict(zip(MOTORS, KD))
    assert by_name(policy, "default_joint_pos") == dict(zip(JOINTS, POSE))
    assert [(x.range, x.on_timeout) for x in policy.info.commands][1] == ((-0.2, 0.3), 0)


@pytest.mark.parametrize("clock", ["gait_phase", "gait_phase_my"])
def test_a_clock_with_a_history_some_joints_and_clipped_targets(tmp_path, clock):
    terms = {
        "keyboard_velocity_commands": term(3),
        clock: term(2, history=3, period=0.35),
        "joint_pos": term(2, asset_cfg={"name": "robot", "joint_ids": [7, 2]}),
    }
    config = lab_config(observations={"obs": terms})
    config["actions"]["JointPositionAction"]["clip"] = [[x - 0.1, x + 0.05] for x in POSE]

    def deploy_code():
        waves = []

        def step(pos, vel, gravity, gyro, command):
            shown = clock == "gait_phase" or np.linalg.norm(command) >= 0.1
            for count in [len(waves) - 1] if waves else [1, 1, 1, 2]:  # the reset takes a step too
                angle = 2 * np.pi * count * 0.02 / 0.35
                waves.append(shown * np.array([np.sin(angle), np.cos(angle)]))
            return POSE + np.clip(0.2 * act(np.hstack([command, *waves[-3:], pos[[7, 2]]])), -0.1, 0.05)

        return step

    assert_same_targets(imported(tmp_path, network(11), config), deploy_code)


def test_mjlab_metadata(tmp_path):
    lists = {"joint_names": JOINTS, "joint_stiffness": KP, "joint_damping": KD, "default_joint_pos": POSE}
    metadata = {key: ",".join(map(str, x)) for key, x in lists.items()}
    actor = network(15, observation_names="joint_pos,command", action_scale="0.5", **metadata)

    def step(pos, vel, gravity, gyro, command):
        return POSE + 0.5 * act(np.hstack([pos - POSE, np.clip(command, [-0.5, -0.5, -1], [1, 0.5, 1])]))

    policy = imported(tmp_path, actor)
    assert_same_targets(policy, lambda: step)
    assert by_name(policy, "kp") == dict(zip(JOINTS, KP))


def test_unitree_rl_gym(tmp_path):
    def deploy_code():
        actions = [np.zeros(10)]

        def step(pos, vel, gravity, gyro, command):
            angle = 2 * np.pi * len(actions) * 0.025 / 0.8
            joints = [0.9 * (pos - POSE)[:10], 0.04 * vel[:10], actions[-1]]
            frame = [0.3 * gyro, gravity, command * [2, 1.5, 0.25], *joints, np.sin(angle), np.cos(angle)]
            actions.append(act(np.hstack(frame), 10))
            return [*(POSE[:10] + 0.3 * actions[-1]), -1.1, -1.2]

        return step

    policy = imported(tmp_path, network(41, 10), gym_config())
    assert_same_targets(policy, deploy_code, steps=40)
    assert by_name(policy, "kp") == dict(zip(JOINTS, [*KP[:10], 70, 71]))
    assert policy.info.control_dt == 0.025 and policy.info.commands[2].range == (-1.2, 1.2)


def test_the_configuration_of_deploy_mujoco_holds_the_upper_body_at_zero(tmp_path):
    config = {k: x for k, x in gym_config().items() if "scale" in k}
    config |= {"kps": KP, "kds": KD, "default_angles": [0.1] * 12, "num_actions": 12, "num_obs": 47}
    info = imported(
        tmp_path, network(47), config | {"simulation_dt": 0.002, "control_decimation": 5}, "g1"
    ).info
    assert info.control_dt == 0.01 and info.default_joint_pos == (0.1,) * 12 + (0.0,) * 17
    assert info.kp == (*KP, *robots.g1().kp[12:]) and info.target_limits[12:] == info.joint_limits[12:]


@pytest.mark.parametrize("in_metadata", [False, True])
def test_holosoma(tmp_path, in_metadata):
    def deploy_code():
        frames, kept = [], {"action": np.zeros(12), "phase": np.array([0, np.pi]), "stood": False}

        def step(pos, vel, gravity, gyro, command):
            phase = np.array([0, np.pi]) if kept["stood"] else kept["phase"] + 2 * np.pi * 0.02 / 0.3
            phase = phase if command.any() else np.array([np.pi, np.pi])
            speeds = np.clip(0.1 * vel, -0.15, 0.15)
            frame = [kept["action"], gyro, command[2:], command[:2], np.cos(phase), pos - POSE, speeds]
            frames.append([*frame, gravity, np.sin(phase)])
            before = frames[-2] if len(frames) > 1 else [0 * x for x in frames[0]]
            action = act(np.hstack([x for pair in zip(before, frames[-1]) for x in pair])).clip(-0.5, 0.5)
            kept.update(action=action, phase=phase, stood=not command.any())
            return POSE + 0.4 * action

        return step

    config = holosoma_config(history=2)
    actor = network(98, dof_names=JOINTS, **({"experiment_config": config} if in_metadata else {}))
    policy = imported(tmp_path, actor, None if in_metadata else config)
    assert_same_targets(policy, deploy_code)
    assert policy.info.kp == (21, 22, 23) * 4


def test_holosoma_without_its_experiment_takes_the_preset_and_says_so(tmp_path, capsys):
    ranges = dict.fromkeys(("lin_vel_x", "lin_vel_y", "ang_vel_yaw"), (-1, 1))
    actor = network(
        100, 29, dof_names=robots.g1().joint_names, kp=[40] * 29, kd=[2] * 29, command_ranges=ranges
    )
    (tmp_path / "a.onnx").write_bytes(actor.SerializeToString())
    line = ["import-policy", str(tmp_path / "a.onnx"), "--robot", "g1", "--out", str(tmp_path / "b.onnx")]
    assert main([*line, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["task"] == "g1-walk" and report["terms"][0] == "actions" and "assumed" in report["notes"][0]
    assert main(line) == 2 and "exists already" in capsys.readouterr().err


def changed(config, path, value):
    config = part = json.loads(json.dumps(config))
    *parents, last = path.split("/")
    for key in parents:
        part = part[key]
    part[last] = value
    return config


ACTION, ACTOR = "actions/JointPositionAction", "observation/groups/actor_obs"


@pytest.mark.parametrize(
    ("config", "path", "value", "words"),
    [
        (lab_config, "observations/base_lin_vel", term(3), "unknown observation term 'base_lin_vel'"),
        (lab_config, "observations/last_action/modifiers", [1], "modifiers"),
        (lab_config, "observations/last_action/params", {"action_name": "legs"}, "action_name"),
        (lab_config, "observations/last_action/scale", [1, 1], "last_action has 12 elements"),
        (lab_config, "observations/last_action/history_length", 2, "takes 45 observations"),
        (lab_config, "observations/last_action/history_length", 0, "history_length"),
        (lab_config, "action_filter", 0.5, "action_filter"),
        (lab_config, "actions/JointVelocityAction", {}, "JointVelocityAction"),
        (lab_config, f"{ACTION}/joint_ids", [0, 1], "joint_ids"),
        (lab_config, f"{ACTION}/scale", [0.2], "scale has 1 values"),
        (lab_config, "stiffness", [float("nan")] * 12, "stiffness"),
        (lab_config, "damping", [-1] * 12, "damping"),
        (lab_config, "damping", [1] * 11, "damping has 11"),
        (lab_config, "step_dt", True, "step_dt"),
        (lab_config, "joint_ids_map", [0] * 12, "motor 0 twice"),
        (lab_config, "joint_ids_map", list(range(1, 13)), "motor 12"),
        (lab_config, "default_joint_pos", [0] * 12, "calf_joint at 0, outside"),
        (lab_config, "commands/base_velocity/ranges/lin_vel_x", [1, -1], "lin_vel_x"),
        (lab_config, "commands/base_velocity/ranges/lin_vel_x", [0.5, 1], "never stand"),
        (gym_config, "imu_type", "torso", "imu_type"),
        (gym_config, "num_obs", 45, "num_obs"),
        (gym_config, "gait_period", 0.6, "gait_period"),
        (holosoma_config, f"{ACTOR}/terms/scan", {"func": "os:system"}, "observation term 'scan"),
        (holosoma_config, f"{ACTOR}/terms/dof_pos/params", {"relative": False}, "relative"),
        (holosoma_config, "robot/control/control_type", "T", "control_type"),
        (holosoma_config, "robot/control/stiffness", {"hip": 1}, "0 keys that match"),
    ],
)
def test_what_would_change_the_result_is_refused_by_name(tmp_path, config, path, value, words):
    with pytest.raises(UserError, match=words) as error:
        imported(tmp_path, network(45), changed(config(), path, value))
    assert "\n" not in str(error.value) and not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("x: !!python/object/apply:os.mkdir ['{}']", "os.mkdir is not plain data"),
        ("x: !!python/name:os.mkdir", "not plain data"),
        ("x: !!python/object/apply:builtins.slice [0, 6, null]", "slice"),
        ("step_dt: 0.01", "'step_dt' is given twice"),
        ("x: [", "line"),
        ("x: !!int nothing", "not YAML"),
    ],
)
def test_yaml_is_only_data(tmp_path, line, words):
    with pytest.raises(UserError, match=words):
        imported(tmp_path, network(45), yaml.dump(lab_config()) + line.format(tmp_path / "ran"))
    assert not (tmp_path / "ran").exists()


def test_the_wrong_robot_is_refused_and_motors_can_be_named(tmp_path):
    with pytest.raises(UserError, match="no target for waist_yaw_joint"):
        imported(tmp_path, network(45), lab_config(), "g1")
    with pytest.raises(UserError, match="give --robot go2"):
        imported(tmp_path, network(49), holosoma_config(), "g1")
    policy = imported(tmp_path, network(45), lab_config(joint_ids_map=list(range(12))), motors=JOINTS)
    assert by_name(policy, "kp") == dict(zip(JOINTS, KP))


@pytest.mark.parametrize("task", [None, "walk"])
def test_simulation_takes_the_gains_pose_and_period_of_the_file(tmp_path, task):
    policy = imported(tmp_path, network(45), lab_config(step_dt=0.0125))
    chosen = task_for(policy, task, None, 0)
    simulated = SimulatedRobots(policy, chosen, 2, backend="mujoco", seed=0)
    simulated.step()
    gains = {
        name: chosen.model.actuator_gainprm[i, 0]
        for name, i in zip(chosen.robot.joints, chosen.robot.actuator_ids)
    }
    assert gains == {name: KP[slot] for name, slot in zip(JOINTS, SLOTS)}
    assert chosen.decimation * chosen.model.opt.timestep == pytest.approx(0.0125)
    assert tuple(chosen.robot.default_joint_pos) == policy.info.default_joint_pos


def test_simulation_takes_the_command_ranges_of_the_file_unless_they_are_changed(tmp_path):
    chosen = task_for(imported(tmp_path, network(45), lab_config()), None, {"commands.vy": (0, 0.1)}, 0)
    assert chosen.command_ranges == {"vx": (-0.4, 0.7), "vy": (0, 0.1), "yaw_rate": (-0.5, 0.6)}
