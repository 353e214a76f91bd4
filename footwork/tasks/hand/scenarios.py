"""The sim-to-sim scenario of a hand: the task's own episodes, where only the object is randomized."""

from footwork.tasks.hand.held import OBJECT
from footwork.tasks.hand.randomizers import ObjectVariation
from footwork.tasks.scenario import Axis, EpisodeRules, ScenarioFactory

SPIN = EpisodeRules(
    error_name="episodes with a drop or too slow a turn, %",
    error_limit=20.0,
    per_trial=5,
    carrier=OBJECT,
    kept=(ObjectVariation,),
    axes={
        "friction": Axis("at the fingertips", 0.7, (0.05, 2.1), 0.01),
        "joint_friction": Axis("x model's", 1.0, (0.0, 9.0), 0.25),
        "payload": Axis("kg", 0.0, (0.0, 0.8), 0.01),
        "push": Axis("N", 0.0, (0.0, 1.6), 0.02),
    },
    fine_steps=True,
)

SCENARIOS: dict[str, ScenarioFactory] = {"spin": lambda _: SPIN}
