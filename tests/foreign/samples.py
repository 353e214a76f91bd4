"""Small networks, and configurations of the Go2 in each stack's layout."""

import json
from functools import cache

import numpy as np
import onnx
import yaml
from onnx import helper, numpy_helper
from scipy.spatial.transform import Rotation

from footwork.formats.policy_file import PolicyFile
from footwork.workflows.importing_policies import import_policy

PARTS = ("hip", "thigh", "calf")
MOTORS = [f"{leg}_{part}_joint" for leg in ("FR", "FL", "RR", "RL") for part in PARTS]
SLOTS = [3, 0, 9, 6, 4, 1, 10, 7, 5, 2, 11, 8]
"""Breadth first, as Isaac Lab has them."""
JOINTS = [MOTORS[slot] for slot in SLOTS]
POSE = [0.05, -0.05, 0.06, -0.06, 0.7, 0.71, 0.9, 0.91, -1.4, -1.41, -1.42, -1.43]
KP, KD = [30.0 + slot for slot in range(12)], [1 + slot / 10 for slot in range(12)]


@cache
def weights(inputs, outputs=12):
    return np.random.default_rng(inputs).normal(0, inputs**-0.5, (inputs, outputs)).astype(np.float32)


def act(observation, outputs=12):
    """What `network` computes."""
    return np.tanh(observation @ weights(len(observation), outputs))


def network(inputs, outputs=12, **metadata):
    """For one robot, as exporters write it. Its names are those of a policy file's own tensors."""
    model = onnx.parser.parse_model(f"""<ir_version: 6, opset_import: ["": 11]>
        actor (float[1, {inputs}] obs) => (float[1, {outputs}] actions)
        {{ state = Gemm(obs, command)  actions = Tanh(state) }}""")
    model.graph.initializer.append(numpy_helper.from_array(weights(inputs, outputs), "command"))
    helper.set_model_props(
        model, {k: x if isinstance(x, str) else json.dumps(x) for k, x in metadata.items()}
    )
    return model


def term(size, scale=1.0, history=1, clip=None, **params):
    return {"params": params, "clip": clip, "scale": [scale] * size, "history_length": history}


def lab_config(history=1, **changes):
    """A deploy.yaml whose terms have 45 elements."""
    ranges = {"lin_vel_x": [-0.4, 0.7], "lin_vel_y": [-0.2, 0.3], "ang_vel_z": [-0.5, 0.6], "heading": None}
    action = {"clip": None, "joint_names": [".*"], "scale": [0.2] * 12, "offset": POSE, "joint_ids": None}
    return {
        "joint_ids_map": SLOTS,
        "step_dt": 0.02,
        "stiffness": KP,
        "damping": KD,
        "default_joint_pos": POSE,
        "commands": {"base_velocity": {"ranges": ranges}},
        "actions": {"JointPositionAction": action},
        "observations": {
            "base_ang_vel": term(3, 0.2, history, clip=[-0.5, 0.5]),
            "projected_gravity": term(3, 1.0, history),
            "velocity_commands": term(3, 1.0, history, command_name="base_velocity"),
            "joint_pos_rel": term(12, 1.0, history),
            "joint_vel_rel": term(12, 0.05, history),
            "last_action": term(12, 1.0, history),
        },
    } | changes


def gym_config(**changes):
    """A configuration of deploy_real, in which the network moves all but two joints."""
    return {
        "control_dt": 0.025,
        "imu_type": "pelvis",
        "leg_joint2motor_idx": SLOTS[:10],
        "kps": KP[:10],
        "kds": KD[:10],
        "default_angles": POSE[:10],
        "arm_waist_joint2motor_idx": SLOTS[10:],
        "arm_waist_kps": [70, 71],
        "arm_waist_kds": [3, 4],
        "arm_waist_target": [-1.1, -1.2],
        "ang_vel_scale": 0.3,
        "dof_pos_scale": 0.9,
        "dof_vel_scale": 0.04,
        "action_scale": 0.3,
        "cmd_scale": [2.0, 1.5, 0.25],
        "num_actions": 10,
        "num_obs": 41,
        "max_cmd": [0.9, 0.4, 1.2],
    } | changes


def holosoma_config(history=1):
    """A holosoma_config.yaml whose terms have 49 elements."""
    names = "sin_phase dof_vel actions projected_gravity command_lin_vel command_ang_vel base_ang_vel"
    terms = {
        name: {"func": f"holosoma.managers.observation.terms.locomotion:{name}", "params": {}, "noise": 0.1}
        for name in [*names.split(), "dof_pos", "cos_phase"]
    }
    terms["dof_vel"] |= {"scale": 0.1, "clip": [-0.15, 0.15]}
    control = {
        "control_type": "P",
        "stiffness": {"hip": 21, "thigh": 22, "calf": 23},
        "damping": {"hip": 0.5, "thigh": 0.6, "calf": 0.7},
        "action_scale": 0.4,
        "action_clip_value": 0.5,
        "clip_actions": True,
    }
    ranges = {"lin_vel_x": [-1, 1], "lin_vel_y": [-0.5, 0.5], "ang_vel_yaw": [-1, 1], "heading": [-3, 3]}
    start = {"default_joint_angles": dict(zip(JOINTS, POSE))}
    setup = {"locomotion_gait": {"gait_period": 0.3}, "locomotion_command": {"command_ranges": ranges}}
    return {
        "observation": {
            "groups": {"actor_obs": {"terms": terms, "history_length": history}, "critic_obs": {}}
        },
        "robot": {"dof_names": JOINTS, "control": control, "init_state": start},
        "simulator": {"config": {"sim": {"fps": 200, "control_decimation": 4}}},
        "command": {"setup_terms": {name: {"params": x} for name, x in setup.items()}},
        "algo": {"gamma": 0.97},
    }


def imported(folder, actor, config=None, robot="go2", **options):
    """`actor` is an ONNX model or a path, and `config` values or text."""
    if isinstance(actor, onnx.ModelProto):
        onnx.save(actor, folder / "policy.onnx")
        actor = folder / "policy.onnx"
    if config is not None:
        options["config"] = folder / "deploy.yaml"
        options["config"].write_text(
            config if isinstance(config, str) else yaml.dump(config, sort_keys=False)
        )
    return PolicyFile(import_policy(actor, robot=robot, out=folder / "out.onnx", **options).path)


def assert_same_targets(policy, deploy_code, steps=24):
    """`deploy_code()` starts one robot, and gives its step: from readings to targets, in the order of JOINTS.

    Three robots run as a batch. They stand for a while, and one starts again on the way.
    """
    random, robots = np.random.default_rng(0), [deploy_code() for _ in range(3)]
    order = [JOINTS.index(name) for name in policy.info.joint_names]
    for step in range(steps):
        if step == 15:
            robots[1] = deploy_code()
            policy.reset([1])
        turns = Rotation.from_rotvec(random.normal(0, 0.5, (3, 3)))
        pos, vel = POSE + random.normal(0, 0.2, (3, 12)), random.normal(0, 2, (3, 12))
        gyro, command = random.normal(0, 1, (3, 3)), random.uniform(-1, 1, (3, 3)) * (step not in (5, 6, 7))
        gravity = turns.inv().apply([0.0, 0.0, -1.0])
        theirs = np.array([run(*x) for run, *x in zip(robots, pos, vel, gravity, gyro, command)])
        readings = {"joint_pos": pos[:, order], "joint_vel": vel[:, order], "imu_gyro": gyro}
        ours = policy(readings | {"imu_quat": np.roll(turns.as_quat(), 1, 1), "command": command})
        np.testing.assert_allclose(ours, theirs[:, order], atol=1e-5, rtol=0, err_msg=f"at step {step}")


def lab_code(actor=act, history=1, by_frame=False, scale_first=False):
    """What Unitree's deploy code does with `lab_config`."""
    frames, action = [], np.zeros(12)

    def step(pos, vel, gravity, gyro, command):
        spin = np.clip(0.2 * gyro, -0.5, 0.5) if scale_first else 0.2 * np.clip(gyro, -0.5, 0.5)
        command = np.clip(command, [-0.4, -0.2, -0.5], [0.7, 0.3, 0.6])
        frames.extend(
            [[spin, gravity, command, pos - POSE, 0.05 * vel, action.copy()]] * (1 if frames else history)
        )
        rows = frames[-history:] if by_frame else zip(*frames[-history:])
        action[:] = actor(np.concatenate([x for row in rows for x in row]))
        return POSE + 0.2 * action

    return step
