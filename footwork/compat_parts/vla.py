MODULES = {
    "tasks.manipulation.arm": "tasks.manipulation.table",
    "tasks.manipulation.objects": "tasks.objects",
    "tasks.manipulation.residual": "tasks.residual",
    "tasks.manipulation.wordings": "tasks.manipulation.pick",
}
NAMES = {
    "tasks.manipulation.arm": {"Hand": "tasks.end_effector:EndEffector"},
    "tasks.manipulation.cubes": {
        "scene": "retired.manipulation:scene",
        "object_pos": "retired.manipulation:object_pos",
        "cube_yaw": "retired.manipulation:cube_yaw",
    },
    "tasks.manipulation.objects": {
        "TRACKER": "retired.manipulation:TRACKER",
        "object_terms": "retired.manipulation:object_terms",
        "twist": "relative_yaw",
    },
    "tasks.manipulation.residual": {"Following": "ActionChunking"},
    "tasks.manipulation.table": {
        "on_table": "retired.manipulation:on_table",
        "pull": "tasks.residual:joint_pos_error",
    },
}
MEMBERS = {
    "tasks.end_effector:Kinematics": {"hand": "end_effector"},
    "tasks.manipulation.cubes:Progress": {"hand": "end_effector"},
    "tasks.objects:relative_yaw": {"hand": "end_effector"},
}
