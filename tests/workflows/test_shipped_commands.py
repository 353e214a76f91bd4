"""The command in each shipped policy's metadata still asks for the run that made it."""

import shlex

import pytest

from footwork.cli.finetune_command import Finetune, parse_tuning
from footwork.cli.flags import fields_of, parse
from footwork.cli.imitate_command import Imitate
from footwork.cli.train_command import parse_run
from footwork.formats.locating import SHIPPED
from footwork.formats.settings import overrides
from footwork.workflows.loading import open_file
from footwork.workflows.vla.imitate import ImitateSettings
from footwork.workflows.vla.tuning import METHODS, STEPS, TuningSettings


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.onnx")))
def test_its_command_gives_its_learner_seed_and_steps(name):
    training = open_file(name).info.training
    _, verb, *args = shlex.split(training.command)
    if verb == "imitate":
        _, changes = parse(verb, Imitate, args, fields_of(ImitateSettings()))
        settings = overrides.apply(ImitateSettings(), changes)
        assert (settings.seed, settings.all_updates) == (training.seed, training.steps)
    elif training.learner in METHODS:
        options, changes = parse_tuning(args)
        settings = overrides.apply(TuningSettings(), changes)
        assert (options.method, settings.seed) == (training.learner, training.seed)
        steps = settings.steps or STEPS[options.method] * (1 + len(settings.more_tasks))
        assert steps <= training.steps < 1.1 * steps
    else:
        _, settings = parse_run(verb, Finetune, args, example=args[0], residual=verb == "finetune")
        assert (settings.task, settings.algo, settings.seed) == (
            open_file(name).info.task,
            training.learner,
            training.seed,
        )
        assert settings.steps <= training.steps < 1.02 * settings.steps  # rounded up to an iteration
