MODULES = {"workflows.intervals": "sim2real.simulated"}
NAMES = {"workflows.evaluation": {"MOST_AT_ONCE": "sim2real.simulated:MAX_ENVS"}}
MEMBERS = {"sim2real.simulated:Evaluation": {"figures": "metrics"}, "sim2real.simulated:score": {"chosen": "task"}}
