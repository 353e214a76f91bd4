"""The flags that the commands which run a policy have in common."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import Field

from footwork.cli.env_flags import env_changes, without_env
from footwork.cli.flags import Options, parse
from footwork.errors import UserError
from footwork.formats import deploy_log, recording
from footwork.formats.motion import is_motion


class PolicyOptions(Options):
    positional = "policy"
    policy: str
    """A policy file, a run's folder, or a task's name for the policy that comes with footwork."""
    task: str | None = None
    """Another task of the same robot, with its default settings; or your own, as FILE.py:FUNCTION."""
    robot: str | None = None
    """An imported robot's folder, for a policy file that has left its run's folder."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Fixes everything that is drawn."""
    base: str | None = None
    """For a residual whose base is not beside it: a file, a LeRobot policy, or ws://HOST:PORT."""
    instruction: str | None = Field(None, exclude=True)
    """A wording to try. It names one colour, or has {colour} where a random one goes."""


P = TypeVar("P", bound=PolicyOptions)


def parse_with_env(command: str, cls: type[P], args: list[str]) -> tuple[P, dict[str, Any]]:
    """The options, and any --env flags as changes to the task's settings, which the policy file names."""
    own = without_env(args)
    options, _ = parse(command, cls, own)
    told = {} if options.instruction is None else {"instruction": options.instruction}
    if own == args and not told:
        return options, {}
    if options.policy.endswith((recording.SUFFIX, deploy_log.SUFFIX)):
        raise UserError("a recording or a log is shown as it is; leave out the --env flags, or give a policy")
    if is_motion(options.policy) and Path(options.policy).is_file():
        raise UserError(
            "a clip has no settings; leave out --instruction and the --env flags, or give a policy"
        )
    from footwork.formats.policy_file import IsForeign
    from footwork.tasks.adapters.foreign import default_settings
    from footwork.workflows.policy_source import open_file, task_settings

    try:
        defaults = task_settings(open_file(options.policy), options.task, options.robot)
    except IsForeign:
        defaults = default_settings(options.task or "")
    return options, env_changes(command, cls, args, defaults, told)
