"""Old names of `check` and of the emulator's plant."""

MODULES = {
    "sim2real.check.conditions": "tasks.scenario",
    "sim2real.check.legged": "tasks.scenario",
    "sim2real.check.performing": "tasks.tracking.scenarios",
    "sim2real.check.plot": "sim2real.check.report",
    "sim2real.check.reaching": "tasks.manipulation.scenarios",
    "sim2real.check.scene": "sim2real.check.plant",
    "sim2real.check.walking": "tasks.locomotion.scenarios",
    "sim2real.emulator.gantry": "sim2real.emulator.plant",
    "sim2real.emulator.scene": "sim2real.emulator.plant",
    "workflows.checking_hand": "retired.sim2sim",
    "workflows.checking_in_task": "sim2real.check.episodes",
}
NAMES = {
    "sim2real.check.conditions": {"Exercise": "Scenario"},
    "sim2real.check.performing": {"GOOD_SHARE": "GOOD_FRACTION", "Performing": "ClipScenario"},
    "sim2real.check.plant": {
        "Broken": "tasks.scenario:TrialFailed",
        "FULL_TORQUE_SHARE": "sim2real.plant:FULL_TORQUE_FRACTION",
        "Plant": "PolicyPlant",
        "READINGS": "tasks.scenario:READINGS",
    },
    "sim2real.check.reaching": {
        "ARM_AXES": "retired.sim2sim:ARM_AXES",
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
    "sim2real.emulator.scene": {"Furnish": "AddScene", "build": "retired.sim2sim:build"},
    "sim2real.emulator.so101.cubes": {"furnish": "add_scene"},
    "sim2real.emulator.so101.studio": {"Studio": "CameraServer"},
    "workflows.checking_hand": {"EPISODES_PER_TRIAL": "HAND_EPISODES"},
    "workflows.checking_in_task": {
        "EPISODES_PER_TRIAL": "retired.sim2sim:TASK_EPISODES",
        "InTask": "TaskEpisodes",
    },
}
KEYWORDS = {"sim2real.emulator.plant:Plant": {"furnish": "add_scene"}}
MEMBERS = {
    "sim2real.check.plant:load": {"legged": "floating", "furnish": "add_scene"},
    "sim2real.check.sweep:sweep": {"exercise": "scenario"},
}
