MODULES = {
    "cli.env_flags": "cli.task_flags",
    "cli.output": "cli.flags",
    "cli.plugins": "cli.flags",
    "cli.policy_flags": "cli.task_flags",
    "cli.run_flags": "cli.train_command",
    "formats.atomic": "formats.files",
    "formats.cache": "formats.files",
    "formats.foreign_policy": "formats.external_policy",
    "formats.overrides": "formats.settings.overrides",
    "formats.settings_file": "formats.settings.file",
    "workflows.clips": "workflows.replaying",
    "workflows.evaluation": "workflows.evaluating",
    "workflows.foreign_evaluation": "workflows.evaluating",
    "workflows.intervals": "sim2real.simulated",
    "workflows.new_files": "formats.files",
    "workflows.playback": "workflows.replaying",
    "workflows.policy_source": "workflows.loading",
    "workflows.residuals": "workflows.loading",
}
NAMES = {
    "cli.flags": {"without_flags": "cli.task_flags:without_flags"},
    "formats.cache": {"FOLDER_VARIABLE": "CACHE_VARIABLE", "folder": "cache_folder"},
    "formats.foreign_policy": {"ForeignInfo": "ExternalInfo", "ForeignPolicyFile": "ExternalPolicyFile"},
    "formats.policy_file": {"IsForeign": "IsExternal"},
    "workflows.evaluation": {"MOST_AT_ONCE": "sim2real.simulated:MAX_ENVS"},
    "workflows.foreign_evaluation": {
        "LONGEST_STEPS": "MAX_EPISODE_STEPS",
        "MOST_AT_ONCE": "MAX_EXTERNAL_ENVS",
        "score": "score_external",
    },
    "workflows.playback": {"LONGEST_S": "MAX_SECONDS"},
}
MEMBERS = {
    "sim2real.simulated:Evaluation": {"figures": "metrics"},
    "sim2real.simulated:score": {"chosen": "task"},
}
