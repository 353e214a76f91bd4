"""The policy that `--init` names, opened as a run, a checkpoint, a policy file or a shipped policy."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from footwork import compat, renaming
from footwork.errors import UserError
from footwork.formats import checkpoint, locating
from footwork.formats.checkpoint import Checkpoint
from footwork.formats.external_policy import ExternalPolicyFile
from footwork.formats.policy_file import PolicyFile, kind_of, open_graph
from footwork.formats.settings import overrides
from footwork.formats.vla.base import cameras_of
from footwork.policies import LEARNERS
from footwork.policies.algorithms.guided import GuidanceSettings
from footwork.policies.warm_start import OFF_POLICY_CRITIC, PPO_CRITIC, Weights
from footwork.robots import Robot
from footwork.sim2real.export.reading import Graph
from footwork.sim2real.export.signature import Column, Output, Signature, places
from footwork.tasks.env import Env
from footwork.tasks.interface import Spaces
from footwork.workflows.training.checkpoints import as_tensors
from footwork.workflows.training.folder import RunFolder


@dataclass(frozen=True)
class Origin:
    """A trained policy to start from. Nothing of its task is built or run."""

    name: str
    """What to call it, without this machine's folders."""
    path: Path
    task: str
    steps: int
    """The steps that it has trained for, with those of the policies that it started from."""
    weights: Weights | None
    """None for a network that is not footwork's own, which can only be imitated."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Its robot's gains, its `control_dt` and whether it has a `base`. Empty for an external environment."""
    task_settings: dict[str, Any] | None = None
    file: PolicyFile | ExternalPolicyFile | None = None
    saved: Checkpoint | None = None
    teacher: Weights | None = None
    """The teacher in a distillation's checkpoint."""
    cameras: tuple[str, ...] = ()
    """Those that a policy trained from pixels sees. It has no `weights` but those in its checkpoint."""

    def check_inputs(self, pixels: bool) -> None:
        """Refuse a start from a policy that sees images for a run that does not, and the reverse."""
        if pixels and not self.cameras:
            raise UserError(
                f"{self.name} sees no images, so it cannot start a run on pixels; make it the --guide"
            )
        if self.cameras and not pixels:
            raise UserError(f"{self.name} was trained from pixels; add --pixels, or make it the --guide")
        if self.cameras and not self.saved:
            raise UserError(
                f"the weights of {self.name}'s image encoder cannot be read from a policy file; "
                "give --init its run's folder or a checkpoint, or make it the --guide"
            )

    @property
    def progress(self) -> float:
        """The fraction of its run that was done."""
        return (
            min(1.0, self.saved.read("learner", "steps") / self.saved.settings["steps"]) if self.saved else 1
        )

    def signature(self, env: Env, now: Signature) -> Signature:
        """Return its signature. An older policy records none, so it is found by way of the new task's."""
        if self.cameras and self.saved:
            return Signature.model_validate(self.saved.read("signature"))
        assert self.weights
        sizes = len(self.weights.shift), len(self.weights.layers[-1][1])
        if isinstance(self.file, PolicyFile):
            stored = getattr(self.file.info.training, "signature", None)
            stored = stored or Graph(self.path.read_bytes()).signature(self.file.info, env, now)
        elif self.saved and "signature" in self.saved:
            stored = self.saved.read("signature")
        elif not (stored := _from_facts(self.facts, now, *sizes)):
            raise UserError(
                f"{self.path} is too old to say how large each of its observation terms is, and they have "
                "changed; give --init the run's policy.onnx"
            )
        with suppress(ValidationError):
            signature = Signature.model_validate(stored)
            sound = all(x.gain for x in signature.frame) and all(x.scale for x in signature.actions)
            if sound and sizes == (len(signature.frame) * signature.history, len(signature.actions)):
                return signature
        raise UserError(f"{self.path} has a signature that does not describe its network; export it again")

    def critic(self) -> dict[str, Any]:
        """Return the parts of a checkpoint's learner that make its critic, and PPO's standard deviations."""
        if not self.saved:
            return {}
        place = ("learner", "teacher") if self.teacher else ("learner",)
        is_ppo = self.teacher or self.saved.settings["algo"] == "ppo"
        keys = (*PPO_CRITIC, "log_std") if is_ppo else OFF_POLICY_CRITIC
        return {key: as_tensors(self.saved.read(*place, key)) for key in keys}


def _from_facts(facts: dict[str, Any], now: Signature, inputs: int, actions: int) -> Signature | None:
    """An older checkpoint names its terms, whose sizes have to be the new task's. None if they are not."""
    space: Any = "other"
    outputs = tuple(map(Output, places(actions)))
    pose = dict(zip(facts["joint_names"], facts["default_joint_pos"]))
    if "actions.relative" in facts:
        offsets = now.action_space if now.action_space == "offsets from a clock" else "joint offsets"
        space = "joint deltas" if facts["actions.relative"] else offsets
        scales = {name: facts["actions.scale"] * x for name, x in zip(pose, facts["action_scale"]) if x}
        outputs = tuple(
            Output(name, x, pose[name] * (space == "joint offsets")) for name, x in scales.items()
        )
    terms = {term: list(group) for term, group in groupby(now.frame, lambda x: x.term)}
    parts: list[list[Column]] = []
    for name in facts["actor_terms"]:
        columns = next((x for term, x in terms.items() if name in (term, compat.TERMS.get(term))), [])
        if space != "other" and [x.element for x in columns] == [x.name for x in now.actions]:
            known = {x.element: x for x in columns}  # one for each joint that moves, and those may differ
            columns = [known.get(x.name, columns[0]._replace(element=x.name)) for x in outputs]
            if space == "joint offsets" and all(
                x.reads == "joint_pos" and abs(x.offset + x.gain * joint.origin) < 1e-4
                for x, joint in zip(known.values(), now.actions)
            ):  # it is measured from the default pose, which may differ too
                columns = [x._replace(offset=-x.gain * pose[x.element]) for x in columns]
        parts.append(columns)
    spare = inputs // facts["history"] - sum(map(len, parts))
    if gone := [i for i, columns in enumerate(parts) if not columns]:
        if spare < len(gone) or gone[-1] - gone[0] >= len(gone):
            return None
        names = " and ".join(facts["actor_terms"][i] for i in gone)
        parts[gone[0]] = [Column(names, element) for element in places(spare)]
    elif spare:
        return None
    frame = tuple(column for columns in parts for column in columns)
    return Signature(frame=frame, history=facts["history"], actions=outputs, action_space=space)


def short_name(source: str) -> str:
    """Name a policy without this machine's folders. A run's own files take the name of the run too."""
    path = Path(source)
    if source.startswith("hf://"):
        return source
    return path.parent.name if path.name == locating.POLICY_NAME and path.parent.name else path.name


def open_origin(source: str) -> Origin:
    """Open a run's newest checkpoint, or else the checkpoint or policy file that `source` means."""
    path = Path(source)
    if path.is_dir() and (saved := RunFolder(path).saved()):
        newest = Checkpoint(saved[-1])
        if newest.settings.get("algo") in LEARNERS:
            origin = _from_checkpoint(short_name(source), newest)
        else:
            origin = _from_file(short_name(source), locating.find_policy(source))
    elif path.suffix == checkpoint.SUFFIX:
        origin = _from_checkpoint(short_name(source), Checkpoint(path))
    else:
        origin = _from_file(short_name(source), locating.find_policy(source))
    if origin.weights and not all(math.isfinite(x.sum()) for layer in origin.weights.layers for x in layer):
        raise UserError(f"{origin.path} has weights that are not finite; give --init an earlier checkpoint")
    return origin


def _from_file(name: str, path: Path) -> Origin:
    kind = kind_of(open_graph(path)[1])
    if kind == "base":
        raise UserError(f"{path} is a base policy; give it to `footwork finetune` as --base, not as --init")
    file = ExternalPolicyFile(path) if kind == "external" else PolicyFile(path)
    info, facts = file.info, {}
    if isinstance(file, PolicyFile):
        facts = file.info.model_dump(include={"joint_names", "kp", "kd", "control_dt", "base"})
    earlier = getattr(info.training, "init", None)
    before = earlier.get("steps") if isinstance(earlier, dict) else 0
    steps = (info.training.steps or 0) + (before if isinstance(before, int) else 0)
    cameras = tuple(cameras_of(file)) if isinstance(file, PolicyFile) else ()
    weights, settings = None if cameras else Graph(path.read_bytes()).weights, info.training.task_settings
    return Origin(name, path, info.task, steps, weights, facts, settings, file=file, cameras=cameras)


def _weights(algo: str, values: dict[str, Any], actor: dict[str, Any]) -> Weights:
    """The weights in a checkpoint's `actor`, of a learner that had these settings."""
    usual = LEARNERS[algo].Settings()
    values = {key: x for key, x in values.items() if key not in GuidanceSettings.model_fields}
    settings, state = overrides.apply(usual, values), as_tensors(actor)
    outputs = len(state["mlp"]["head"]["bias"]["value"])
    spaces = Spaces(len(state["normalizer"]["shift"]), 1, outputs // 2 if algo == "sac" else outputs)
    return Weights.of(LEARNERS[algo].restore_actor(settings, spaces, {"actor": state}), settings.network)


def _from_checkpoint(name: str, saved: Checkpoint) -> Origin:
    algo, learner, teacher = saved.settings.get("algo"), saved.settings["learner"], None
    if algo not in LEARNERS:
        raise UserError(f"{saved.path} is a checkpoint of {algo}; `footwork export` it, and give --init that")
    actor = saved.read("learner", "actor")
    weights = None if "cameras" in actor else _weights(algo, learner, actor)
    if "teacher" in learner:
        teacher = _weights("ppo", learner["teacher"], saved.read("learner", "teacher", "actor"))
    facts = renaming.renamed(saved.read("trained_with"), Robot)
    if "joint_names" in facts:  # the hash is None for a base policy that is no file
        facts["base"] = facts.get("base") or saved.settings.get("base")
    steps = saved.read("learner", "steps") + (saved.read("init", "steps") if "init" in saved else 0)
    facts = facts if "joint_names" in facts else {}
    return Origin(
        name,
        saved.path,
        saved.settings["task"],
        steps,
        weights,
        facts,
        saved.settings["env"],
        saved=saved,
        teacher=teacher,
        cameras=tuple(actor.get("cameras", ())),
    )
