"""Old names that keep working: tables of what moved or was renamed, and the import hook that serves them.

Paths are written without the leading `footwork.`. Today's code and docs use only the new names.
"""

import dataclasses
import functools
import importlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

MODULES: dict[str, str] = {
    "cli.env_flags": "cli.task_flags",
    "cli.output": "cli.flags",
    "cli.plugins": "cli.flags",
    "cli.policy_flags": "cli.task_flags",
    "cli.run_flags": "cli.train_command",
    "formats.atomic": "formats.files",
    "formats.base_file": "formats.vla.base",
    "formats.base_policy": "formats.vla.base",
    "formats.cache": "formats.files",
    "formats.clip": "formats.motion.clip",
    "formats.dataset.frames": "formats.dataset.files",
    "formats.dataset.statistics": "formats.dataset.writer",
    "formats.dataset.tables": "formats.dataset.files",
    "formats.demonstration": "formats.dataset.layout",
    "formats.foreign_policy": "formats.external_policy",
    "formats.lerobot_units": "formats.dataset.units",
    "formats.overrides": "formats.settings.overrides",
    "formats.resizing": "formats.vla.images",
    "formats.settings_file": "formats.settings.file",
    "formats.text_encoder": "formats.vla.text_encoder",
    "physics.lanes.bodies.actuation": "physics.lanes.bodies.coordinates",
    "physics.lanes.bodies.articulated": "physics.lanes.bodies.dynamics",
    "physics.lanes.bodies.weights": "physics.lanes.bodies.dynamics",
    "physics.lanes.code_cache": "physics.lanes.compiler",
    "physics.lanes.collision.bundles": "physics.lanes.collision.pairs",
    "physics.lanes.collision.cylinders": "physics.lanes.collision.primitives",
    "physics.lanes.collision.touches": "physics.lanes.collision.primitives",
    "physics.lanes.constraints.cones": "physics.lanes.constraints.softness",
    "physics.lanes.constraints.rows": "physics.lanes.constraints.joint_rows",
    "physics.lanes.kernels": "physics.lanes.step",
    "physics.lanes.parameters": "physics.lanes.bodies.tree",
    "physics.lanes.tracing.indices": "physics.lanes.tracing.control",
    "physics.lanes.tracing.listing": "physics.lanes.tracing.memory",
    "physics.lanes.tracing.tables": "physics.lanes.tracing.memory",
    "physics.variation": "physics.fields",
    "policies.actor": "policies.networks.actor",
    "policies.bases.camera_names": "policies.bases.settings",
    "policies.bases.images": "formats.vla.images",
    "policies.bases.lerobot_source": "policies.bases.opening",
    "policies.bases.remote": "policies.bases.openpi",
    "policies.bases.wire": "policies.bases.openpi",
    "policies.buffer": "policies.algorithms.buffer",
    "policies.capacity": "policies.algorithms.memory",
    "policies.critics": "policies.networks.critics",
    "policies.distill": "policies.algorithms.distill",
    "policies.frames": "retired.imitation",
    "policies.imitation": "retired.imitation",
    "policies.learner": "policies.algorithms.base",
    "policies.normalizer": "policies.networks.actor",
    "policies.off_policy": "policies.algorithms.off_policy",
    "policies.optimizer": "policies.algorithms.optimizer",
    "policies.overlap": "policies.algorithms.overlap",
    "policies.ppo": "policies.algorithms.ppo",
    "policies.ranks": "policies.distributed",
    "policies.sac": "policies.algorithms.sac",
    "policies.sb3.actor": "policies.sb3.adapters",
    "policies.sb3.saving": "policies.sb3.adapters",
    "policies.sb3.vec_env": "policies.sb3.adapters",
    "policies.soap": "policies.algorithms.optimizer",
    "policies.state": "policies.algorithms.base",
    "policies.symmetry": "policies.networks.symmetry",
    "policies.td3": "policies.algorithms.td3",
    "policies.threads": "policies.algorithms.overlap",
    "policies.triton_import": "policies.vla.triton_import",
    "replay.findings": "replay.panels",
    "replay.layout": "replay.viewer",
    "replay.vision": "replay.panels",
    "robots.importing.includes": "robots.importing.xml_text",
    "robots.importing.notes": "robots.importing.mechanism",
    "robots.importing.spelling": "robots.importing.urdf",
    "robots.joint_matching": "robots.reference",
    "robots.posing": "robots.reference",
    "robots.quiet": "robots.robot",
    "robots.review.contacts": "robots.review.surfaces",
    "robots.review.conventions": "robots.review",
    "robots.review.spans": "robots.review.joints",
    "sim2real.base_export": "retired.vla",
    "sim2real.check.conditions": "tasks.scenario",
    "sim2real.check.legged": "tasks.scenario",
    "sim2real.check.performing": "tasks.tracking.scenarios",
    "sim2real.check.plot": "sim2real.check.report",
    "sim2real.check.reaching": "tasks.manipulation.scenarios",
    "sim2real.check.scene": "sim2real.check.plant",
    "sim2real.check.walking": "tasks.locomotion.scenarios",
    "sim2real.drivers.feetech.health": "sim2real.drivers.feetech.servos",
    "sim2real.drivers.feetech.packets": "sim2real.drivers.feetech.bus",
    "sim2real.drivers.ros2.readings": "sim2real.drivers.ros2.messages",
    "sim2real.drivers.ros2.topics": "sim2real.drivers.ros2.driver",
    "sim2real.drivers.unitree.remote": "sim2real.drivers.unitree.codec",
    "sim2real.drivers.unitree.switcher": "sim2real.drivers.unitree.idl",
    "sim2real.emulator.front": "sim2real.emulator.server",
    "sim2real.emulator.scene": "sim2real.emulator.plant",
    "sim2real.emulator.so101.chain": "sim2real.emulator.so101.servo",
    "sim2real.emulator.so101.front": "sim2real.emulator.so101.server",
    "sim2real.emulator.so101.studio": "sim2real.emulator.studio",
    "sim2real.emulator.so101.terminal": "sim2real.emulator.so101.server",
    "sim2real.foreign_export": "sim2real.export.gym",
    "sim2real.graph": "sim2real.export.graph",
    "sim2real.identification.odometry": "sim2real.identification.replay",
    "sim2real.identification.report": "sim2real.identification.estimates",
    "sim2real.identification.unknowns": "sim2real.identification.replay",
    "sim2real.runtime.excitation": "sim2real.runtime.policy_runner",
    "sim2real.runtime.keyboard": "sim2real.runtime.commands",
    "sim2real.runtime.matching": "sim2real.runtime.guards",
    "sim2real.runtime.pilot": "sim2real.runtime.policy_runner",
    "sim2real.runtime.playlist": "sim2real.runtime.policy_runner",
    "sim2real.runtime.sender": "sim2real.runtime.control_loop",
    "sim2real.runtime.vision.fetching": "sim2real.runtime.vision.background",
    "sim2real.runtime.vision.patterns": "sim2real.runtime.vision.markers",
    "sim2real.runtime.vision.pinhole": "sim2real.runtime.vision.rig",
    "tasks.adapters.foreign": "tasks.adapters.external",
    "tasks.hand.privileged": "tasks.hand.held",
    "tasks.locomotion.course": "tasks.locomotion.rough",
    "tasks.locomotion.privileged": "tasks.locomotion.walk",
    "tasks.locomotion.randomizers": "tasks.legged",
    "tasks.locomotion.scan": "tasks.locomotion.rough",
    "tasks.locomotion.scene": "tasks.legged",
    "tasks.manipulation.arm": "tasks.tabletop.table",
    "tasks.manipulation.objects": "tasks.objects",
    "tasks.manipulation.residual": "tasks.residual",
    "tasks.manipulation.table": "tasks.tabletop.table",
    "tasks.manipulation.wordings": "tasks.manipulation.pick",
    "tasks.own": "tasks.entry",
    "tasks.tracking.blends": "tasks.tracking.clips",
    "tasks.tracking.body": "tasks.tracking.track",
    "tasks.tracking.clearing": "tasks.tracking.tables",
    "tasks.tracking.routine": "tasks.tracking.clips",
    "tasks.tracking.starts": "tasks.tracking.reference",
    "workflows.buffer_seeding": "workflows.training.residual",
    "workflows.checking_hand": "retired.check",
    "workflows.checking_in_task": "sim2real.check.episodes",
    "workflows.clips": "workflows.replaying",
    "workflows.command_line": "workflows.training.provenance",
    "workflows.demonstrating": "workflows.vla.demos",
    "workflows.evaluation": "workflows.evaluating",
    "workflows.finetuning": "workflows.vla.finetune",
    "workflows.foreign_evaluation": "workflows.evaluating",
    "workflows.imitating": "retired.imitating",
    "workflows.imitation_checkpoint": "retired.imitating",
    "workflows.intervals": "sim2real.simulated",
    "workflows.launching": "policies.distributed",
    "workflows.logs": "workflows.training.monitoring",
    "workflows.machine": "workflows.training.monitoring",
    "workflows.motions": "retired.training",
    "workflows.new_files": "formats.files",
    "workflows.playback": "workflows.replaying",
    "workflows.policy_source": "workflows.loading",
    "workflows.progress": "workflows.training.monitoring",
    "workflows.recipes": "retired.recipes",
    "workflows.recipes.arm": "retired.recipes",
    "workflows.recipes.base": "tasks.recipe",
    "workflows.recipes.foreign": "workflows.training.recipes",
    "workflows.recipes.hand": "retired.recipes",
    "workflows.recipes.tracking": "retired.recipes",
    "workflows.recipes.walking": "retired.recipes",
    "workflows.residuals": "workflows.loading",
    "workflows.run": "workflows.training.run",
    "workflows.run_folder": "workflows.training.folder",
    "workflows.settings": "workflows.training.settings",
    "workflows.states": "workflows.training.checkpoints",
    "workflows.trained_with": "workflows.training.checkpoints",
}
"""A module that moved, and where its names are now."""

NAMES: dict[str, dict[str, str]] = {
    "cli.flags": {"without_flags": "retired.flags:without_flags"},
    "cli.task_flags": {"without_env": "retired.flags:without_env"},
    "formats.cache": {"FOLDER_VARIABLE": "CACHE_VARIABLE", "folder": "cache_folder"},
    "formats.foreign_policy": {"ForeignInfo": "ExternalInfo", "ForeignPolicyFile": "ExternalPolicyFile"},
    "formats.motion.archive": {"ROOT_COLUMNS": "formats.motion.clip:ROOT"},
    "formats.policy_file": {"IsForeign": "IsExternal"},
    "formats.recording": {"VELOCITY_COMMANDS": "retired.runtime:VELOCITY_COMMANDS"},
    "robots.importing.anatomy": {"find_pairs": "robots.importing.symmetry:find_pairs"},
    "robots.importing.describing": {"Pairs": "robots.importing.symmetry:Pairs"},
    "policies.distill": {"reveal": "as_privileged"},
    "policies.learner": {"Spread": "Std"},
    "policies.networks": {"Widths": "policies.networks.layers:HiddenSizes"},
    "policies.normalizer": {"SMALLEST_SPREAD": "MIN_STD"},
    "policies.ppo": {"LARGEST_WEIGHT": "MAX_IMPORTANCE_WEIGHT"},
    "policies.sb3.vec_env": {"Running": "SB3VecEnv"},
    "policies.soap": {
        "Axes": "Preconditioner",
        "MEMORY": "SHAMPOO_BETA",
        "TURN_EVERY": "PRECONDITION_FREQUENCY",
    },
    "policies.vla": {
        "TEXT_SIZE": "retired.vla:TEXT_SIZE",
        "VLASettings": "retired.vla:VLASettings",
        "Standardized": "retired.vla:Standardized",
        "Meaning": "retired.vla:InstructionProjection",
        "Keypoints": "retired.vla:Keypoints",
        "VLA": "retired.vla:VLA",
    },
    "replay.plots": {"COMMAND_TITLES": "retired.runtime:COMMAND_TITLES"},
    "sim2real.check.conditions": {"Exercise": "Scenario"},
    "sim2real.check.performing": {"GOOD_SHARE": "GOOD_FRACTION", "Performing": "ClipScenario"},
    "sim2real.check.plant": {
        "Broken": "tasks.scenario:TrialFailed",
        "FULL_TORQUE_SHARE": "sim2real.plant:FULL_TORQUE_FRACTION",
        "Plant": "PolicyPlant",
        "READINGS": "tasks.scenario:READINGS",
    },
    "sim2real.check.reaching": {
        "ARM_AXES": "retired.check:ARM_AXES",
        "PASSING_SHARE": "PASSING_FRACTION",
        "Reaching": "ReachScenario",
    },
    "sim2real.check.scene": {
        "LONGEST_STEP_S": "sim2real.plant:LONGEST_STEP_S",
        "SHORTEST_STEP_S": "sim2real.plant:SHORTEST_STEP_S",
        "Scene": "PolicyModel",
    },
    "sim2real.check.walking": {
        "COMMAND_SHARE": "COMMAND_FRACTION",
        "FALLEN_HEIGHT_SHARE": "FALLEN_HEIGHT_FRACTION",
        "Spell": "Segment",
        "Walking": "VelocityScenario",
    },
    "sim2real.emulator.front": {"Front": "ProtocolServer"},
    "sim2real.emulator.registry": {"FRONTS": "PROTOCOLS", "USUAL_FRONT": "DEFAULT_PROTOCOL"},
    "sim2real.emulator.ros2": {"Ros2Front": "Ros2Server"},
    "sim2real.emulator.scene": {
        "Furnish": "AddScene",
        "build": "retired.check:build",
        "GANTRY": "sim2real.emulator.gantry:GANTRY",
    },
    "sim2real.emulator.so101.cubes": {"furnish": "add_scene"},
    "sim2real.emulator.so101.front": {"So101Front": "So101Server"},
    "sim2real.emulator.so101.studio": {"Studio": "retired.scenes:CubesStudio"},
    "sim2real.emulator.unitree": {"UnitreeFront": "UnitreeServer"},
    "sim2real.export": {
        "LONGEST_CHECK": "sim2real.export.robot:LONGEST_CHECK",
        "ROBOTS": "sim2real.export.graph:NUM_ENVS",
        "STEPS_AFTER_RESET": "sim2real.export.robot:STEPS_AFTER_RESET",
        "compare": "sim2real.export.robot:compare",
        "with_metadata": "sim2real.export.graph:with_metadata",
    },
    "sim2real.runtime.commands": {"lapsing": "retired.runtime:lapsing", "share_of": "stick_to_command"},
    "sim2real.runtime.driver": {"Orders": "OperatorInput"},
    "sim2real.runtime.pilot": {"Pilot": "PolicyRunner"},
    "sim2real.runtime.sender": {"Sender": "ControlLoop", "POLICY_SILENCE_S": "POLICY_WATCHDOG_S"},
    "sim2real.runtime.session": {"SENDER_SILENCE_S": "LOOP_WATCHDOG_S"},
    "sim2real.runtime.vision.patterns": {"CUBE_M": "retired.runtime:CUBE_M"},
    "sim2real.runtime.vision.planning": {"BasePlanner": "BasePolicySource"},
    "tasks.adapters.foreign": {
        "ForeignSettings": "ExternalSettings",
        "ForeignEnvironment": "ExternalEnvironment",
        "open_foreign": "open_external",
    },
    "tasks.adapters.registration": {"TASK_NAMES": "tasks.registry:TASKS"},
    "tasks.env": {"TIME_OUT_STEPS": "retired.env:TIME_OUT_STEPS"},
    "tasks.hand.held": {"scene": "retired.scenes:hand_model", "furnish": "retired.scenes:add_object"},
    "tasks.hand.privileged": {"of_object": "privileged_terms"},
    "tasks.hand.spin": {"SUBSTEPS": "DECIMATION"},
    "tasks.locomotion.course": {"Course": "TerrainCurriculum"},
    "tasks.locomotion.privileged": {"walking_terms": "privileged_terms"},
    "tasks.locomotion.randomizers": {"walking_randomizers": "legged_randomizers"},
    "tasks.locomotion.rewards": {
        "RECOVERY_S": "tasks.rewards:RECOVERY_S",
        "upset": "tasks.rewards:upset",
        "unless_upset": "tasks.rewards:unless_upset",
        "alive": "tasks.rewards:alive",
        "swing_load": "tasks.rewards:swing_load",
        "pose_error": "tasks.rewards:pose_error",
        "action_change": "tasks.rewards:action_change",
        "action_jerk": "tasks.rewards:action_jerk",
        "collisions": "tasks.rewards:collisions",
        "fallen": "tasks.rewards:fallen",
        "closeness": "tasks.rewards:exp_kernel",
        "foot_load": "tasks.rewards:feet_load",
        "height_error": "tasks.rewards:base_height",
        "stamping": "tasks.rewards:contact_forces",
        "foot_slip": "tasks.rewards:feet_slip",
        "foot_tilt": "tasks.rewards:feet_orientation",
        "tilt": "tasks.rewards:flat_orientation",
        "bounce": "tasks.rewards:lin_vel_z",
        "wobble": "tasks.rewards:ang_vel_xy",
        "effort": "tasks.rewards:torques",
        "near_limits": "tasks.rewards:joint_pos_limits",
        "foot_timing": "feet_swing_height",
        "fidgeting": "stand_still",
    },
    "tasks.locomotion.rough": {
        "rough": "tasks.locomotion.walk:rough",
        "RoughSettings": "tasks.locomotion.settings:RoughSettings",
    },
    "tasks.locomotion.scene": {"scene": "retired.scenes:ground_model"},
    "tasks.locomotion.settings": {"Randomization": "tasks.legged:LeggedRandomization"},
    "tasks.manipulation.arm": {
        "Hand": "tasks.end_effector:EndEffector",
        "Arm": "retired.arm:Arm",
        "GRASP_SITE": "retired.arm:GRASP_SITE",
    },
    "tasks.manipulation.cubes": {
        "scene": "retired.arm:scene",
        "object_pos": "retired.arm:object_pos",
        **{
            x: f"retired.arm:{x}"
            for x in ("cube_yaw", "add_objects", "add_scene", "scattered", "AREA_M", "APART_M")
        },
    },
    "tasks.manipulation.objects": {
        "TRACKER": "retired.arm:TRACKER",
        "object_terms": "retired.arm:object_terms",
        "twist": "relative_yaw",
    },
    "tasks.manipulation.residual": {"Following": "ActionChunking"},
    "tasks.manipulation.pick": {"ACTIONS": "tasks.tabletop.tabletop:JOINT_DELTAS"},
    "tasks.manipulation.settings": {"PickRandomization": "tasks.tabletop.settings:TabletopRandomization"},
    "tasks.manipulation.table": {
        "SUBSTEPS": "retired.arm:DECIMATION",
        **{x: f"retired.arm:{x}" for x in ("on_table", "Arm", "GRASP_SITE", "DECIMATION", "arm_randomizers")},
        "pull": "tasks.residual:target_error",
    },
    "tasks.end_effector": {"end_effector_deltas": "tasks.end_effector_actions:end_effector_deltas"},
    "tasks.registry": {"is_foreign": "is_external"},
    "tasks.task": {"Planner": "BasePolicy"},
    "tasks.tracking.rewards": {"fidgeting": "stand_still"},
    "tasks.tracking.routine": {"NAME": "ROUTINE_NAME", "suits": "suits_routine"},
    "tasks.vision.cameras": {"photograph": "render"},
    "tasks.world": {"EVENT_STEPS": "retired.env:EVENT_STEPS"},
    "workflows.checking_hand": {"EPISODES_PER_TRIAL": "HAND_EPISODES"},
    "workflows.checking_in_task": {
        "EPISODES_PER_TRIAL": "retired.check:TASK_EPISODES",
        "InTask": "TaskEpisodes",
    },
    "workflows.evaluation": {
        "MOST_AT_ONCE": "sim2real.simulated:MAX_ENVS",
        "score": "sim2real.simulated:score",
    },
    "workflows.foreign_evaluation": {
        "LONGEST_STEPS": "MAX_EPISODE_STEPS",
        "MOST_AT_ONCE": "MAX_EXTERNAL_ENVS",
        "score": "score_external",
    },
    "workflows.imitating": {"MOST_STORED_WORDINGS": "MAX_STORED_INSTRUCTIONS"},
    "workflows.imitation_checkpoint": {"NAME": "CHECKPOINT_NAME"},
    "workflows.launching": {"PATIENCE": "TIMEOUT", "neighbours": "local_count"},
    "workflows.machine": {"find_device": "policies.distributed:find_device"},
    "workflows.playback": {"LONGEST_S": "MAX_SECONDS"},
    "workflows.recipes": {
        "DEMONSTRATIONS": "workflows.training.recipes:DEMONSTRATIONS",
        "FALLBACK": "workflows.training.recipes:FALLBACK",
        "FALLBACKS": "workflows.training.recipes:FALLBACKS",
        "GYMNASIUM": "workflows.training.recipes:GYMNASIUM",
        "ISAACLAB": "workflows.training.recipes:ISAACLAB",
        "RESIDUALS": "tasks.residual:RECIPES",
        "RESIDUAL_ALGO": "workflows.training.recipes:RESIDUAL_ALGO",
        "Recipe": "tasks.recipe:Recipe",
    },
    "workflows.recipes.arm": {"RESIDUALS": "tasks.residual:RECIPES"},
    "workflows.run": {"naming_the_remedy": "workflows.training.checkpoints:naming_the_remedy"},
    "workflows.settings": {"warn_of_new_settings": "workflows.training.checkpoints:warn_of_new_settings"},
    "workflows.training": {"FREE_ON_RESUME": "workflows.training.launch:FREE_ON_RESUME"},
}
"""By the module that had them: names that are now `new_name`, or `other.module:name`."""

MEMBERS: dict[str, dict[str, str]] = {
    "cli.emulate_command:Emulate": {"front": "protocol"},
    "policies.algorithms.base:LearnerSettings": {"final_rate": "final_lr_fraction"},
    "policies.algorithms.distill:Distill": {"seen": "actor_obs", "labels": "teacher_actions"},
    "policies.algorithms.distill:DistillSettings": {"teacher_share": "teacher_fraction"},
    "policies.algorithms.off_policy:OffPolicySettings": {
        "critic_widths": "critic_hidden_sizes",
        "twins": "q_reduction",
        "reuse": "replay_ratio",
        "actor_every": "policy_delay",
        "actor_delay": "critic_warmup",
    },
    "policies.algorithms.optimizer:Optimizer": {"momentum": "exp_avg", "power": "exp_avg_sq"},
    "policies.algorithms.optimizer:Preconditioner": {
        "watch": "update_preconditioner",
        "turn": "update_basis",
        "enter_": "project",
        "leave_": "project_back",
    },
    "policies.algorithms.optimizer:Preconditioner.update_basis": {
        "momentum": "exp_avg",
        "power": "exp_avg_sq",
    },
    "policies.algorithms.optimizer:Soap": {"axes": "preconditioners"},
    "policies.algorithms.ppo:Batch": {"seen": "actor_obs", "known": "critic_obs"},
    "policies.algorithms.ppo:PPO": {"unexplained": "unexplained_variance"},
    "policies.algorithms.ppo:PPOSettings": {"critic_widths": "critic_hidden_sizes"},
    "policies.algorithms.ppo:Rollout": {
        "seen": "actor_obs",
        "known": "critic_obs",
        "final": "final_critic_obs",
    },
    "policies.algorithms.ppo:gae": {"following": "next_values"},
    "policies.algorithms.sac:SAC": {"spread_offset": "std_offset"},
    "policies.algorithms.td3:TD3": {"wander": "ou_noise"},
    "policies.algorithms.td3:TD3Settings": {"noise_memory": "noise_correlation"},
    "policies.networks.layers:NetworkSettings": {
        "widths": "hidden_sizes",
        "memory": "gru_size",
        "zero_start": "zero_init",
    },
    "policies.networks.symmetry:Layout": {"spread": "action_std"},
    "retired.imitation:Frames": {"told": "instruction_ids"},
    "retired.vla:Standardized": {"undo": "inverse"},
    "retired.vla:VLA": {"see": "encode"},
    "retired.vla:VLASettings": {"widths": "hidden_sizes"},
    "policies.vla.model:VLASettings": {"widths": "hidden_sizes"},
    "robots.description:JointDescription": {"action_range": "action_scale"},
    "robots.robot:Joint": {"action_range": "action_scale"},
    "robots.robot:Robot": {"action_range": "action_scale"},
    "sim2real.check.plant:load": {"legged": "floating", "furnish": "add_scene"},
    "sim2real.check.sweep:sweep": {"exercise": "scenario"},
    "sim2real.runtime.commands:stick_to_command": {"share": "deflection"},
    "sim2real.runtime.session:Session": {"pilot": "runner"},
    "sim2real.simulated:Evaluation": {"figures": "metrics"},
    "sim2real.simulated:score": {"chosen": "task"},
    "tasks.end_effector:Kinematics": {"hand": "end_effector"},
    "tasks.hand.settings:SpinRewards": {
        "turn": "object_ang_vel_z",
        "tumble": "object_ang_vel_xy",
        "off_centre": "object_offset",
        "tips_away": "fingertip_distance",
        "crowding": "finger_collisions",
        "pull": "target_error",
    },
    "tasks.locomotion.commands:VelocityCommands": {"standing": "standing_fraction"},
    "tasks.locomotion.rewards:swing_arcs": {"swing_share": "swing_fraction"},
    "tasks.locomotion.rough:TerrainCurriculum": {"promote": "update_levels"},
    "tasks.locomotion.gait:Gait": {"swing_share": "swing_fraction"},
    "tasks.locomotion.settings:WalkSettings": {
        "speed_width": "lin_vel_std",
        "turn_width": "ang_vel_std",
        "height_share": "height_fraction",
        "fall_share": "fall_fraction",
    },
    "tasks.locomotion.settings:Weights": {
        "speed": "track_lin_vel_xy",
        "turn": "track_ang_vel_z",
        "foot_timing": "feet_swing_height",
        "stamping": "contact_forces",
        "foot_slip": "feet_slip",
        "foot_tilt": "feet_orientation",
        "tilt": "flat_orientation",
        "bounce": "lin_vel_z",
        "wobble": "ang_vel_xy",
        "height": "base_height",
        "fidgeting": "stand_still",
        "effort": "torques",
        "near_limits": "joint_pos_limits",
    },
    "tasks.manipulation.cubes:Progress": {"hand": "end_effector"},
    "tasks.tabletop.settings:TabletopRandomization": {"cube_mass": "object_mass"},
    "tasks.objects:relative_yaw": {"hand": "end_effector"},
    "tasks.rewards:exp_kernel": {"width": "std"},
    "tasks.task:Task": {
        "endings": "terminations",
        "time_outs": "truncations",
        "substeps": "decimation",
        "planner": "base_policy",
    },
    "tasks.tracking.settings:Sampling": {"standing": "standing_fraction", "failures": "failure_fraction"},
    "tasks.tracking.settings:TrackSettings": {"torque_share": "torque_fraction"},
    "tasks.tracking.settings:Weights": {
        "bodies": "track_body_pos",
        "feet": "track_feet_pos",
        "position": "track_root_pos",
        "rotation": "track_root_orientation",
        "speed": "track_root_lin_vel",
        "spin": "track_root_ang_vel",
        "joints": "track_joint_pos",
        "stamping": "contact_forces",
        "foot_slip": "feet_slip",
        "fidgeting": "stand_still",
        "effort": "torques",
    },
    "tasks.tracking.settings:Widths": {
        "bodies": "body_pos",
        "feet": "feet_pos",
        "position": "root_pos",
        "rotation": "root_orientation",
        "speed": "root_lin_vel",
        "spin": "root_ang_vel",
        "joints": "joint_pos",
    },
    "workflows.emulating:Emulation": {"front": "server"},
    "workflows.training.monitoring:Logs.write": {"figures": "metrics"},
}
"""By today's class, function or `Class.method`: old attributes, keywords and settings, and so old flags."""

KEYWORDS: dict[str, dict[str, str]] = {
    "policies.networks.actor:Actor": {"spread": "with_std"},
    "policies.networks.critics:Critics": {"widths": "hidden_sizes"},
    "policies.networks.layers:MLP": {"widths": "hidden_sizes"},
    "sim2real.emulator.plant:Plant": {"furnish": "add_scene"},
    "tasks.task:Task": {"model": "scene"},
}
"""By today's class: old keywords of its constructor whose names are still attributes."""

TERMS: dict[str, str] = {
    "ang_vel_xy": "wobble",
    "base_height": "height",
    "buffer_fraction": "buffer_share",
    "clip_fraction": "clipped_share",
    "contact_forces": "stamping",
    "feet_orientation": "foot_tilt",
    "feet_slip": "foot_slip",
    "feet_swing_height": "foot_timing",
    "finger_collisions": "crowding",
    "fingertip_distance": "tips_away",
    "flat_orientation": "tilt",
    "joint_pos_limits": "near_limits",
    "lin_vel_z": "bounce",
    "object_ang_vel_xy": "tumble",
    "object_ang_vel_z": "turn",
    "object_offset": "off_centre",
    "stand_still": "fidgeting",
    "target_error": "pull",
    "torques": "effort",
    "track_ang_vel_z": "turn",
    "track_body_pos": "bodies",
    "track_feet_pos": "feet",
    "track_joint_pos": "joints",
    "track_lin_vel_xy": "speed",
    "track_root_ang_vel": "spin",
    "track_root_lin_vel": "speed",
    "track_root_orientation": "rotation",
    "track_root_pos": "position",
}
"""A built-in task's term or a learner's metric, and the name that it had."""

AXIS_KEYS = {"forward": "vx", "left": "vy", "turn": "yaw_rate"}
"""The name that each axis had, which is still its key in the commands that a driver gives."""


def guess_declarations(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Add to a policy file's metadata what it does not declare, judging by its commands, clips and task."""
    values, given = dict(metadata), metadata.get("commands", ())
    if not isinstance(given, list | tuple):
        return values
    commands = [dict(x) if isinstance(x, Mapping) or hasattr(x, "model_fields_set") else x for x in given]
    named = {x["name"]: x for x in commands if isinstance(x, dict) and isinstance(x.get("name"), str)}
    axes, clips = {name: axis for axis, name in AXIS_KEYS.items()}, bool(values.get("clips"))
    # A robot that can fall may have velocities under any name, and must not keep one for ever.
    may_walk = values.get("tilt_limit") and all(x.get("on_timeout") is None for x in named.values())
    for name, command in named.items():
        command["axis"] = command.get("axis") or axes.get(name)
        lapses = (
            name in axes or (clips and name == "clip") or (may_walk and _holds_zero(command.get("range")))
        )
        if lapses and "balances" not in values and command.get("on_timeout") is None:
            command["on_timeout"] = 0.0
    values.setdefault("balances", clips or any(name in axes for name in named))
    by_commands = {tuple(axes): "velocity", ("x", "y", "z"): "reach"}.get(tuple(named))
    by_task = "spin" if values.get("task") == "leap-spin" else None
    values["scenario"] = values.get("scenario") or ("clip" if clips else by_commands or by_task)
    return values | {"commands": commands}


def _holds_zero(bounds: Any) -> bool:
    match bounds:
        case [int() | float() as low, int() | float() as high]:
            return low <= 0 <= high
    return False


def current_key(model: Any, key: str) -> str:
    """Translate a dotted key of nested settings, given as an instance, to today's spelling."""
    words = []
    for word in key.split("."):
        words.append(_members(model.__class__).get(word, word))
        model = getattr(model, words[-1], None)
    return ".".join(words)


class Terms(dict[str, Any]):
    """A task's terms by name, in which a built-in term also answers to its old name."""

    def __init__(self, terms: Mapping[str, Any] | Iterable[tuple[str, Any]] = ()) -> None:
        given = dict(terms)
        sources = [getattr(getattr(x, "term", x), "__module__", None) or "" for x in given.values()]
        # Only a task derived from a built-in one, which has its family's terms, can mean to replace one.
        is_derived = any(x.startswith("footwork.tasks.") and x.count(".") == 3 for x in sources)
        for (name, term), source in zip(given.items(), sources):
            if is_derived and (old := TERMS.get(name, "")) in given and source.startswith("footwork."):
                logging.getLogger(__name__).info("the term %r replaces %r, which had that name", old, name)
                name, term = old, given[old]
            super().__setitem__(name, term)

    def copy(self) -> "Terms":
        """Copy the terms, with their old names."""
        return Terms(self)

    def _current(self, name: Any) -> Any:
        has = super().__contains__
        if has(name):
            return name
        group, slash, old = str(name).rpartition("/")  # as in a report's "reward/NAME"
        names = (group + slash + new for new, before in TERMS.items() if before == old)
        return next(filter(has, names), name)


def _by_either_name(method: str) -> Callable[..., Any]:
    return lambda self, name, *rest: getattr(dict, method)(self, self._current(name), *rest)


for _method in ("__getitem__", "__setitem__", "__delitem__", "__contains__", "get", "pop"):
    setattr(Terms, _method, _by_either_name(_method))


def install() -> None:
    """Start serving the old names. `import footwork` calls this."""
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)  # type: ignore[arg-type]


def _short(module: str) -> str:
    return module.removeprefix("footwork.")


@functools.cache
def _members(cls: Any) -> dict[str, str]:
    paths = (f"{_short(x.__module__)}:{x.__qualname__}" for x in reversed(cls.__mro__))
    return {old: new for path in paths for old, new in MEMBERS.get(path, {}).items()}


def _home(module: str, name: str) -> tuple[ModuleType, str]:
    """Today's module and name for a name that `module` had."""
    where, _, new = NAMES.get(module, {}).get(name, name).rpartition(":")
    return importlib.import_module(f"footwork.{where or MODULES.get(module, module)}"), new


def _old_name(module: str, name: str) -> Any:
    if f"{module}.{name}" in MODULES:
        return importlib.import_module(f"footwork.{module}.{name}")
    if name in NAMES.get(module, ()) or (module in MODULES and not name.startswith("__")):
        return getattr(*_home(module, name))
    raise AttributeError(f"module 'footwork.{module}' has no attribute {name!r}")


class _Moved(ModuleType):
    """Stands at an old module's path. Setting a name here sets it in today's module too."""

    def __getattr__(self, name: str) -> Any:
        module = _short(self.__name__)
        if name == "__all__":
            return [x for x in (*vars(_home(module, "")[0]), *NAMES.get(module, ())) if x[0] != "_"]
        return _old_name(module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or isinstance(value, _Moved):
            super().__setattr__(name, value)
        else:
            vars(self).setdefault("_before", {}).setdefault(name, getattr(self, name, None))
            setattr(*_home(_short(self.__name__), name), value)

    def __delattr__(self, name: str) -> None:  # this is how a mock undoes its patch
        setattr(*_home(_short(self.__name__), name), self._before.pop(name))


class _Finder:
    """Finds footwork's own modules, so that each gets its old names as it is imported."""

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("footwork."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin)
        elif _short(name) in MODULES:
            return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]
        return spec

    @staticmethod
    def create_module(spec: ModuleSpec) -> ModuleType:
        return _Moved(spec.name)

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        pass


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        short, own = _short(module.__name__), vars(module).get("__getattr__")

        def lookup(name: str) -> Any:
            is_old = name in NAMES.get(short, ()) or f"{short}.{name}" in MODULES
            return own(name) if own and not is_old else _old_name(short, name)

        vars(module)["__getattr__"] = lookup
        for path in (path for path in MEMBERS | KEYWORDS if path.startswith(f"{short}:")):
            *classes, name = path.partition(":")[2].split(".")
            owner = functools.reduce(getattr, classes, module)
            if isinstance(thing := vars(owner)[name], type):
                _give_old_members(thing, MEMBERS.get(path, {}), KEYWORDS.get(path, {}))
            elif isinstance(thing, staticmethod | classmethod):
                setattr(owner, name, type(thing)(_with_old_keywords(thing.__func__, MEMBERS[path])))
            else:
                setattr(owner, name, _with_old_keywords(thing, MEMBERS[path]))


def renamed(values: Mapping[str, Any], names: Mapping[str, str] | type) -> dict[str, Any]:
    """Rename old keys, by a table or by a class's. They win, since `replace` passes every new one too."""
    table = _members(names) if isinstance(names, type) else names
    kept = {key: x for key, x in values.items() if key not in table}
    return kept | {table[key]: x for key, x in values.items() if key in table}


def _with_old_keywords(function: Callable[..., Any], names: Mapping[str, str]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **renamed(keywords, names))

    return call


class _Alias:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, cls: type) -> Any:
        return getattr(cls if instance is None else instance, self._name)

    def __set__(self, instance: Any, value: Any) -> None:
        setattr(instance, self._name, value)


def _give_old_members(cls: Any, members: Mapping[str, str], keywords: Mapping[str, str]) -> None:
    for old, new in members.items():
        setattr(cls, old, _Alias(new))
    if not hasattr(cls, "model_fields"):  # Settings renames its own keys
        for method in ("__new__", "_replace") if issubclass(cls, tuple) else ("__init__",):
            setattr(cls, method, _with_old_keywords(getattr(cls, method), {**members, **keywords}))
    if dataclasses.is_dataclass(cls):
        _serve_pickles_and_subclasses(cls, members, keywords)


def _serve_pickles_and_subclasses(cls: Any, members: Mapping[str, str], keywords: Mapping[str, str]) -> None:
    def new(sub: Any, *_args: Any, **_keywords: Any) -> Any:
        # The decorator writes a subclass's __init__ after the class is made, so it is wrapped at first use.
        init = vars(sub).get("__init__")
        if init and "__dataclass_fields__" in vars(sub) and not hasattr(init, "__wrapped__"):
            own = inspect.signature(init).parameters
            names = {old: x for old, x in {**members, **keywords}.items() if old not in own}
            sub.__init__ = _with_old_keywords(init, names)
        return object.__new__(sub)

    cls.__setstate__ = lambda self, state: self.__dict__.update(renamed(state, members))
    cls.__init_subclass__ = classmethod(lambda sub: setattr(sub, "__new__", staticmethod(new)))


def rename_overrides(cls: Any) -> None:
    """Move a subclass's own defaults for renamed settings to their new names."""
    for old, new in _members(cls).items():
        if old in cls.model_fields:
            for table in (cls.model_fields, cls.__annotations__):
                table[new] = table.pop(old)
            cls.model_rebuild(force=True)
