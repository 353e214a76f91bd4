"""A cart and pole of Isaac Lab's own parts, as each kind of environment. It needs no remote asset."""

import tempfile
from pathlib import Path

import gymnasium
import mujoco
import torch
from isaaclab import managers
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg
from isaaclab.envs import DirectRLEnv, DirectRLEnvCfg, ManagerBasedRLEnv, ManagerBasedRLEnvCfg, mdp
from isaaclab.scene import InteractiveSceneCfg
from isaaclab.sim import SimulationCfg, UsdFileCfg
from isaaclab.utils import configclass
from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg
from isaaclab_physx.physics import PhysxCfg

from footwork.physics.isaaclab.usd import write_robot

CART, POLE, FALLEN_RAD, FORCE_N, HISTORY = "joint_0", "joint_1", 0.6, 5.0, 3
_FOLDER = tempfile.TemporaryDirectory()
_USD = Path(_FOLDER.name) / "cartpole.usda"
_MJCF = """
<mujoco><worldbody><body>
  <joint type="slide" axis="1 0 0"/><inertial pos="0 0 0" mass="1" diaginertia="0.1 0.1 0.1"/>
  <body><joint axis="0 1 0"/><inertial pos="0 0 0.5" mass="0.2" diaginertia="0.02 0.02 0.001"/></body>
</body></worldbody></mujoco>
"""
write_robot(mujoco.MjModel.from_xml_string(_MJCF), set(), _USD)


def _simulation():
    return SimulationCfg(device="cpu", dt=0.025, physics=NewtonCfg(solver_cfg=MJWarpSolverCfg(njmax=8)))


def _only(joint):
    return {"asset_cfg": managers.SceneEntityCfg("robot", joint_names=[joint])}


def state(env):
    data = env.scene["robot"].data
    return torch.cat([data.joint_pos.torch, data.joint_vel.torch], 1)


@configclass
class SceneCfg(InteractiveSceneCfg):
    robot = ArticulationCfg(
        prim_path="{ENV_REGEX_NS}/Robot",
        spawn=UsdFileCfg(usd_path=str(_USD)),
        actuators={"all": ImplicitActuatorCfg(joint_names_expr=[".*"], stiffness=0.0, damping=0.0)},
    )


@configclass
class ActionsCfg:
    force = mdp.JointEffortActionCfg(asset_name="robot", joint_names=[CART], scale=FORCE_N)


@configclass
class ObservationsCfg:
    @configclass
    class Now(managers.ObservationGroupCfg):
        pos = managers.ObservationTermCfg(func=mdp.joint_pos)
        vel = managers.ObservationTermCfg(func=mdp.joint_vel)

    @configclass
    class Lately(managers.ObservationGroupCfg):
        both = managers.ObservationTermCfg(func=state, history_length=HISTORY)

    policy = Now(concatenate_terms=False)
    critic = Lately()


@configclass
class EventsCfg:
    tilt = managers.EventTermCfg(
        func=mdp.reset_joints_by_offset,
        mode="reset",
        params={"position_range": (-0.2, 0.2), "velocity_range": (-0.1, 0.1)},
    )


@configclass
class RewardsCfg:
    alive = managers.RewardTermCfg(func=mdp.is_alive, weight=1.0)


@configclass
class TerminationsCfg:
    time_out = managers.TerminationTermCfg(func=mdp.time_out, time_out=True)
    fell = managers.TerminationTermCfg(
        func=mdp.joint_pos_out_of_manual_limit, params={**_only(POLE), "bounds": (-FALLEN_RAD, FALLEN_RAD)}
    )


@configclass
class ManagedCfg(ManagerBasedRLEnvCfg):
    sim = _simulation()
    scene = SceneCfg(num_envs=4, env_spacing=2.0)
    decimation = 1
    episode_length_s = 3.0
    actions = ActionsCfg()
    observations = ObservationsCfg()
    events = EventsCfg()
    rewards = RewardsCfg()
    terminations = TerminationsCfg()


@configclass
class DirectCfg(DirectRLEnvCfg):
    sim = _simulation()
    scene = SceneCfg(num_envs=4, env_spacing=2.0)
    decimation = 1
    episode_length_s = 3.0
    action_space = 1
    observation_space = 4
    events = EventsCfg()


class Direct(DirectRLEnv):
    def _pre_physics_step(self, actions):
        self.actions = actions

    def _apply_action(self):
        effort = torch.cat([FORCE_N * self.actions, 0 * self.actions], 1)
        self.scene["robot"].actuators.target_command.set_effort_index(value=effort)

    def _get_observations(self):
        return {"policy": state(self)}

    def _get_rewards(self):
        return self.step_dt * ~self.reset_terminated

    def _get_dones(self):
        return state(self)[:, 1].abs() > FALLEN_RAD, self.episode_length_buf >= self.max_episode_length


def managed(num_envs, seed=0):
    return ManagerBasedRLEnv(ManagedCfg(scene=SceneCfg(num_envs=num_envs, env_spacing=2.0), seed=seed))


def direct(num_envs, seed=0):
    return Direct(DirectCfg(scene=SceneCfg(num_envs=num_envs, env_spacing=2.0), seed=seed))


@configclass
class OnPhysxCfg(ManagedCfg):
    sim = SimulationCfg(device="cpu", physics=PhysxCfg())


def on_physx(num_envs):
    return ManagerBasedRLEnv(OnPhysxCfg(scene=SceneCfg(num_envs=num_envs, env_spacing=2.0)))


if "Cartpole-Here" not in gymnasium.registry:
    for _name, _cfg in (("Cartpole-Here", ManagedCfg), ("Cartpole-On-PhysX", OnPhysxCfg)):
        gymnasium.register(_name, "isaaclab.envs:ManagerBasedRLEnv", kwargs={"env_cfg_entry_point": _cfg})
