"""Telling which stack a policy comes from, by its configuration's keys or its network's metadata."""

from collections.abc import Sequence
from pathlib import Path

from footwork.errors import UserError
from footwork.sim2real.foreign import holosoma, unitree_gym, unitree_lab, yaml_file
from footwork.sim2real.foreign.layout import Layout
from footwork.sim2real.foreign.network import Network

_CONFIGS = (
    "params/deploy.yaml of unitree_rl_lab or unitree_rl_mjlab, a file of unitree_rl_gym's deploy/*/configs, "
    "or holosoma_config.yaml"
)


def read_layout(
    network: Network, config: Path | None, motors: Sequence[str], joints: Sequence[str]
) -> Layout:
    """Read a network's layout. `motors` are the joints in the SDK's order, and `joints` the robot's."""
    if config is None:
        where = f"{network.name}'s metadata"
        if "dof_names" in network.metadata:
            return holosoma.from_metadata(network.metadata, where)
        if "observation_names" in network.metadata:
            return unitree_lab.from_metadata(network.metadata, where)
        raise UserError(f"{network.name} does not describe itself; give --config: {_CONFIGS}")
    values = yaml_file.read(config)
    if {"joint_ids_map", "step_dt"} & set(values):
        return unitree_lab.from_config(values, str(config), motors)
    if {"kps", "default_angles"} & set(values):
        return unitree_gym.from_config(values, str(config), motors, joints)
    if {"observation", "robot"} <= set(values):
        return holosoma.from_config(values, str(config))
    raise UserError(f"{config} is no configuration that footwork knows; give {_CONFIGS}")
