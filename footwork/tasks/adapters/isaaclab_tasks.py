"""Opening what isaaclab:ID, isaaclab:MODULE:ID or isaaclab:FILE.py:FUNCTION names."""

import difflib
import inspect
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Any

import gymnasium
import torch

from footwork.errors import UserError, one_line
from footwork.physics.backends import require_isaaclab
from footwork.tasks import entry, registry
from footwork.tasks.adapters.isaaclab import PREFIX, IsaacLabEnvironment, IsaacLabSettings

_KIT_PACKAGES = ("carb", "isaacsim", "omni")


def open_environment(
    task: str, settings: IsaacLabSettings, num_envs: int, seed: int, device: torch.device | None = None
) -> IsaacLabEnvironment:
    """Open an Isaac Lab environment. This runs its code, so `task` must have passed `registry.named`."""
    registry.check_named(task)
    require_isaaclab()
    from isaaclab.sim import SimulationContext

    from footwork.physics.warp.worlds import choose_device

    # Not imported here: it loads pxr, which would corrupt an Isaac Sim that the task's file starts.
    if backend := sys.modules.get("footwork.physics.isaaclab.scene"):
        backend.Scene.close()  # the backend builds it again if it is wanted
    if SimulationContext.instance() is not None:
        raise UserError("Isaac Lab runs one simulation at a time; close the environment that is open")
    source, _, name = registry.as_given(task).removeprefix(PREFIX).rpartition(":")
    arguments: dict[str, Any] = {"num_envs": num_envs, "seed": seed % 2**32, "device": str(choose_device())}
    with redirect_stdout(sys.stderr), ExitStack() as stack:  # it prints tables, which would spoil --json
        stack.callback(SimulationContext.clear_instance)
        try:
            if source.endswith(".py"):
                env = _from_function(source, name, settings, arguments)
            else:
                env = _registered(source or "isaaclab_tasks", name, settings, stack, **arguments)
        except (ModuleNotFoundError, ValueError) as error:
            cause = error.__context__ if isinstance(error, ValueError) else error  # Isaac Lab wraps its own
            if isinstance(cause, ModuleNotFoundError) and str(cause.name).split(".")[0] in _KIT_PACKAGES:
                raise _needs_kit(name, f"the module {cause.name}") from error
            raise
        stack.callback(env.close)
        if env.unwrapped.num_envs != num_envs:
            raise UserError(f"{task} made {env.unwrapped.num_envs} environments; have it make `num_envs`")
        opened = ExitStack()
        adapted = IsaacLabEnvironment(
            env, settings, seed=seed, name=task, device=device, on_close=opened.close
        )
        opened.enter_context(stack.pop_all())
        return adapted


def _from_function(source: str, name: str, settings: IsaacLabSettings, arguments: dict[str, Any]) -> Any:
    if settings.overrides:
        raise UserError(f"env.overrides are for a registered task; make these changes in {source}")
    make = getattr(entry.run_file(Path(source)), name, None)
    if not callable(make):
        raise UserError(f"{source} has no function {name!r}; name the one that returns the environment")
    wanted = inspect.signature(make).parameters
    env = make(**{key: value for key, value in arguments.items() if key in wanted})
    _check_kind(env, f"{source}:{name}")
    return env


def _registered(
    module: str,
    name: str,
    settings: IsaacLabSettings,
    stack: ExitStack,
    num_envs: int,
    seed: int,
    device: str,
) -> Any:
    from isaaclab.app import launch_simulation, validate_launch
    from isaaclab.utils import has_kit
    from isaaclab_tasks.utils import parse_env_cfg

    entry.module_named(module)
    known = [key for key, spec in gymnasium.registry.items() if "env_cfg_entry_point" in spec.kwargs]
    if name not in known:
        close = difflib.get_close_matches(name, known, n=3)
        hint = f"did you mean {' or '.join(close)}? " if close else ""
        raise UserError(f"Isaac Lab has no task {name!r}; {hint}give one of your own as isaaclab:MODULE:ID")
    launcher_args = {"device": device, "require_kit": has_kit()}
    try:
        cfg = parse_env_cfg(name, device=device, num_envs=num_envs, overrides=settings.overrides.split())
        _, kit_users = validate_launch(cfg, launcher_args)
    except (ValueError, KeyError, AttributeError) as error:
        raise UserError(
            f"Isaac Lab cannot configure {name}: {one_line(error)}; check env.overrides"
        ) from error
    if kit_users and not has_kit():
        raise _needs_kit(name, " and ".join(kit_users))
    cfg.seed = seed
    launched = ExitStack()
    stack.callback(launched.close)  # handed an exception, the launcher would print its traceback
    launched.enter_context(launch_simulation(cfg, launcher_args))
    try:
        env = gymnasium.make(name, cfg=cfg, disable_env_checker=True)
    except FileNotFoundError as error:
        raise UserError(
            f"{name} lacks an asset ({one_line(error)}); check the network, or ISAACSIM_ASSET_ROOT"
        ) from error
    _check_kind(env, name)
    return env


def _needs_kit(name: str, reason: str) -> UserError:
    """footwork never starts Isaac Sim: closing it ends the process, with status 0, before any export."""
    return UserError(
        f"{name} needs Isaac Sim, for {reason}, and footwork does not start Isaac Sim; use Newton, as with "
        "--env.overrides physics=newton_mjwarp, or start Isaac Sim in your own code first"
    )


def _check_kind(env: Any, name: str) -> None:
    from isaaclab.envs import DirectRLEnv, ManagerBasedRLEnv

    inner = getattr(env, "unwrapped", env)
    if not isinstance(inner, ManagerBasedRLEnv | DirectRLEnv):
        raise UserError(f"{name} gave a {type(inner).__name__}; make it a ManagerBasedRLEnv or a DirectRLEnv")
