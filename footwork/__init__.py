"""Train robot policies in fast CPU simulation, and export the file that drives the robot.

Each name is imported when first used, since a robot's computer may have neither torch nor MuJoCo.
"""

import importlib
from typing import TYPE_CHECKING, Any

from footwork import compat
from footwork.version import VERSION as __version__

if TYPE_CHECKING:
    from footwork.errors import UserError
    from footwork.formats.motion import Motion, read_motion, write_motion
    from footwork.formats.policy_file import PolicyFile
    from footwork.robots.importing.importer import import_robot
    from footwork.workflows.checking import check
    from footwork.workflows.deploying import Deployment, deploy
    from footwork.workflows.evaluating import evaluate
    from footwork.workflows.exporting import export
    from footwork.workflows.identifying import identify
    from footwork.workflows.replaying import play, record, record_motion, review_motion
    from footwork.workflows.sb3_models import export_sb3
    from footwork.workflows.training import train
    from footwork.workflows.vla.demos import demonstrate
    from footwork.workflows.vla.finetune import finetune
    from footwork.workflows.vla.imitate import imitate

__all__ = [
    "Deployment",
    "Motion",
    "PolicyFile",
    "UserError",
    "__version__",
    "check",
    "demonstrate",
    "deploy",
    "evaluate",
    "export",
    "export_sb3",
    "finetune",
    "identify",
    "imitate",
    "import_robot",
    "play",
    "read_motion",
    "record",
    "record_motion",
    "review_motion",
    "train",
    "write_motion",
]

_HOMES = {
    "Deployment": "workflows.deploying",
    "check": "workflows.checking",
    "identify": "workflows.identifying",
    "deploy": "workflows.deploying",
    "PolicyFile": "formats.policy_file",
    "UserError": "errors",
    "evaluate": "workflows.evaluation",
    "export": "workflows.exporting",
    "export_sb3": "workflows.sb3_models",
    "demonstrate": "workflows.demonstrating",
    "finetune": "workflows.finetuning",
    "imitate": "workflows.imitating",
    "import_robot": "robots.importing.importer",
    "play": "workflows.playback",
    "record": "workflows.playback",
    "train": "workflows.training",
    "Motion": "formats.motion",
    "read_motion": "formats.motion",
    "write_motion": "formats.motion",
    "record_motion": "workflows.clips",
    "review_motion": "workflows.clips",
}
_LAYERS = ("formats", "robots", "physics", "tasks", "policies", "sim2real", "replay", "workflows")

compat.install()
importlib.import_module("footwork.tasks.adapters.registration").register_with_gymnasium()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"footwork.{_HOMES[name]}"), name)
    if name in _LAYERS:
        return importlib.import_module(f"footwork.{name}")
    raise AttributeError(f"module 'footwork' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAYERS})
