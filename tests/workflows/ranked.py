"""What each rank runs under torchrun. It keeps its own last weights and episodes, to be compared."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import distributed

import footwork
from footwork.policies import distributed as ranks
from footwork.policies.networks.actor import Normalizer
from footwork.tasks.interface import Mirror
from footwork.workflows.training.run import Run
from tests.workflows.aim import AIM, RECIPES
from tests.workflows.runs import train_arm

ROWS = 5 + torch.randn(2, 30, 3, generator=torch.Generator().manual_seed(0)) + torch.tensor([[[0]], [[4]]])
KINDS = [("ppo", "gru"), ("sac", "mlp"), ("td3", "gru"), ("distill", "gru")]


def keep(folder, tensors):
    save_file({key: x.clone().contiguous() for key, x in tensors.items()}, folder / f"rank{ranks.index()}")


def main(out):
    learn = Run.learn

    def learn_and_keep(run, folder, *options):
        learn(run, folder, *options)
        networks = {name: x for name, x in vars(run.learner).items() if isinstance(x, torch.nn.Module)}
        weights = torch.nn.ModuleDict(networks).state_dict()
        keep(folder.path, weights | {"seen": run.env.observations.actor})

    Run.learn = learn_and_keep
    distributed.init_process_group("gloo")
    (normalizer := Normalizer(Mirror.signs(1, 1, 1))).update(ROWS[ranks.index()])
    keep(out, normalizer.state_dict())
    for algo, kind in KINDS:
        assert train_arm(out / algo, algo=algo, kind=kind, steps=160).policy.exists()  # on every rank
    footwork.train(AIM, out=out / "aim", threads=1, **RECIPES["ppo"])
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
