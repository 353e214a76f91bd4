"""Settings as the command that gives them, for a policy file's metadata."""

import shlex

from footwork.formats import overrides
from footwork.formats.policy_file import anonymous
from footwork.formats.settings import Settings
from footwork.workflows import recipes
from footwork.workflows.settings import FinetuneSettings, TrainSettings, defaults, differences


def command_line(settings: TrainSettings) -> str | None:
    """The command that trains the same policy, with files by their names alone. None for a task object."""
    if settings.env is None:
        return None
    residual = isinstance(settings, FinetuneSettings)
    words = ["footwork", "finetune" if residual else "train", settings.task]
    if settings.algo != recipes.default_algo(settings.task, residual):
        words += ["--algo", settings.algo]
    usual = defaults(settings.task, settings.algo, residual=residual, robot=settings.robot)
    return shlex.join(words + flags_for(settings, usual))


def flags_for(settings: Settings, usual: Settings) -> list[str]:
    values = {key: value for key, (_, value) in differences(settings, usual).items() if key != "env.clips"}
    changed = anonymous({"motion" if key == "env.motion" else key: x for key, x in values.items()})
    return [
        str(word)
        for key, value in changed.items()
        for word in (overrides.flag(key), *(value if isinstance(value, list) else [value]))
    ]
