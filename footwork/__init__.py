"""Train robot policies in fast CPU simulation, and export the file that drives the robot.

Each name is imported when first used, since a robot's computer may have neither torch nor MuJoCo.
"""

# ruff: noqa: F401

import importlib
from typing import TYPE_CHECKING, Any

from footwork import renaming
from footwork.version import VERSION as __version__

if TYPE_CHECKING:
    from footwork.errors import UserError
    from footwork.formats.motion import Motion, read_motion, write_motion
    from footwork.formats.policy_file import PolicyFile
    from footwork.robots.importing.importer import import_robot
    from footwork.workflows.checking import check
    from footwork.workflows.deploying import Deployment, deploy
    from footwork.workflows.evaluating import compare, evaluate
    from footwork.workflows.exporting import export
    from footwork.workflows.identifying import identify
    from footwork.workflows.importing_policies import import_policy
    from footwork.workflows.performing import perform
    from footwork.workflows.replaying import play, record, record_motion, review_motion
    from footwork.workflows.retargeting import retarget
    from footwork.workflows.sb3_models import export_sb3
    from footwork.workflows.sweeping import sweep
    from footwork.workflows.teleoperation import teleoperate
    from footwork.workflows.training import train
    from footwork.workflows.vla.demos import demonstrate
    from footwork.workflows.vla.finetune import finetune
    from footwork.workflows.vla.imitate import imitate

_NAMES = {
    "errors": "UserError",
    "formats.motion": "Motion read_motion write_motion",
    "formats.policy_file": "PolicyFile",
    "robots.importing.importer": "import_robot",
    "workflows.checking": "check",
    "workflows.deploying": "Deployment deploy",
    "workflows.evaluating": "compare evaluate",
    "workflows.exporting": "export",
    "workflows.identifying": "identify",
    "workflows.importing_policies": "import_policy",
    "workflows.performing": "perform",
    "workflows.replaying": "play record record_motion review_motion",
    "workflows.retargeting": "retarget",
    "workflows.sb3_models": "export_sb3",
    "workflows.sweeping": "sweep",
    "workflows.teleoperation": "teleoperate",
    "workflows.training": "train",
    "workflows.vla.demos": "demonstrate",
    "workflows.vla.finetune": "finetune",
    "workflows.vla.imitate": "imitate",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = ["__version__"]
__all__ += _HOMES
_LAYERS = ("formats", "robots", "physics", "tasks", "policies", "sim2real", "replay", "workflows")

renaming.install()
importlib.import_module("footwork.tasks.adapters.registration").register_with_gymnasium()


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"footwork.{_HOMES[name]}"), name)
    if name in _LAYERS:
        return importlib.import_module(f"footwork.{name}")
    raise AttributeError(f"module 'footwork' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_LAYERS})
