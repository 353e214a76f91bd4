"""A policy's model card for the Hugging Face Hub, made from the file's metadata.

Names in the metadata are users' text. They appear only as code, so none can become a link, HTML or YAML.
"""

import json
import re
import shlex
from typing import Any

from footwork.formats.external_policy import ExternalInfo
from footwork.formats.policy_file import NO_LIMIT, PolicyInfo, kind_of

ADDRESS = "hf://OWNER/NAME"


def model_card(session: Any, info: PolicyInfo | ExternalInfo, has_base: bool = False) -> str:
    """Return the text of README.md for a policy file's ONNX Runtime session and metadata."""
    is_base = kind_of(session) == "base"
    parts = [_front_matter(info, is_base), f"# A policy for {_code(info.task)}", _summary(info, is_base)]
    parts += ["## Use", *_use(info, is_base, has_base)]
    parts += ["## Inputs and outputs", *_tensors(session, info)]
    if isinstance(info, PolicyInfo):
        parts += _robot(info)
    return "\n\n".join([*parts, *_training(info)]) + "\n"


def _front_matter(info: PolicyInfo | ExternalInfo, is_base: bool) -> str:
    has_robot = isinstance(info, PolicyInfo)
    own = [info.task, getattr(info, "robot", ""), info.training.learner or ""]
    tags = ["footwork", "onnx", *["robotics"] * has_robot, *["reinforcement-learning"] * (not is_base)]
    tags += [x for x in own if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", x)]
    return "\n".join(
        [
            "---",
            "library_name: footwork",
            f"pipeline_tag: {'robotics' if has_robot else 'reinforcement-learning'}",
            f"tags: {json.dumps(list(dict.fromkeys(tags)))}",
            "---",
        ]
    )


def _summary(info: PolicyInfo | ExternalInfo, is_base: bool) -> str:
    if not isinstance(info, PolicyInfo):
        return "A footwork policy file: one ONNX graph from the environment's observations to its actions."
    gives = "chunks of joint targets" if is_base else "joint targets"
    return (
        f"A footwork policy file for the robot {_code(info.robot)}, variant {_code(info.variant)}: one ONNX "
        f"graph from raw sensor readings to {gives}, for control at {1 / info.control_dt:.4g} Hz. "
        "The file does not record any trial on a real robot."
    )


def _use(info: PolicyInfo | ExternalInfo, is_base: bool, has_base: bool) -> list[str]:
    notes, flags = ["Put this repository's name in place of OWNER/NAME."], ""
    if ":" in info.task.removeprefix("gym:"):
        flags += f" --task {shlex.quote(info.task)}"
        notes.append("The task is code, which is not in the policy file. Read it before you run it.")
    elif info.training.version and info.training.task_settings is None:
        flags += " --task FILE.py:FUNCTION"
        notes.append("The task was made in Python, and is not in the policy file.")
    if not isinstance(info, PolicyInfo):
        return [_block([f"footwork eval {ADDRESS}{flags}"], "sh"), " ".join(notes)]
    if info.training.imported_robot:
        notes.append("The robot's model is in `robot/`, and is downloaded with the policy.")
    if info.base:
        flags += "" if has_base else " --base BASE"
        where = "`base.onnx`" if has_base else "not in this repository"
        notes.append(f"This is a residual on the base policy {_code(info.base.name)}, which is {where}.")
    notes.append("Run `check` before you put the policy on a robot.")
    commands = ("eval", "replay") if is_base else ("eval", "play", "check")
    return [_block([f"footwork {x} {ADDRESS}{flags}" for x in commands], "sh"), " ".join(notes)]


def _tensors(session: Any, info: PolicyInfo | ExternalInfo) -> list[str]:
    lines = []
    for role, nodes in (("Input", session.get_inputs()), ("Output", session.get_outputs())):
        for node in nodes:
            shape = ", ".join(["B", *(str(n) if isinstance(n, int) else "?" for n in node.shape[1:])])
            about = f": {_code(info.inputs[node.name])}" if node.name in info.inputs else ""
            lines.append(f"- {role} {_code(node.name)} ({shape}){about}")
    note = "B is the batch. Start an episode with zeros as `state`, and then feed `next_state` back."
    if isinstance(info, PolicyInfo):
        note += " Units are SI, quaternions are w, x, y, z, and joints are in the order below."
    return ["\n".join(lines), note]


def _robot(info: PolicyInfo) -> list[str]:
    parts = []
    if info.commands:
        ranges = [f"- {_code(x.name)}: {x.range[0]:g} to {x.range[1]:g}" for x in info.commands]
        parts += ["## Commands", "In the order of `command`, with the trained ranges:", "\n".join(ranges)]
    names = ["joint", *map(_printable, info.joint_names)]
    columns = zip(info.default_joint_pos, *zip(*info.joint_limits), info.kp, info.kd, info.effort_limit)
    rows = [["default", "low", "high", "kp", "kd", "effort"]]
    rows += [["none" if abs(x) >= NO_LIMIT else f"{x:.5g}" for x in row] for row in columns]
    width = max(map(len, names))
    table = [name.ljust(width) + "".join(f" {x:>9}" for x in row) for name, row in zip(names, rows)]
    control = {
        "pd": "Each motor applies the torque kp (target - q) - kd dq.",
        "servo": "Each servo runs its own position loop, which the gains only describe.",
    }[info.control_mode]
    if info.balances:
        control += " The robot falls when this policy stops."
    return [*parts, "## Joints", control, _block(table)]


def _training(info: PolicyInfo | ExternalInfo) -> list[str]:
    training = info.training
    facts = {
        "Learner": training.learner,
        "Steps": training.steps and f"{training.steps:,}",
        "Seed": training.seed,
        "Physics backend": training.backend,
        "footwork version": training.version,
    }
    parts = ["\n".join(f"- {name}: {_code(str(x))}" for name, x in facts.items() if x is not None)]
    if training.command:
        parts += ["The command that repeats its settings:", _block([training.command], "sh")]
    if training.randomization:
        ranges = [f"{key}: {json.dumps(x, ensure_ascii=False)}" for key, x in training.randomization.items()]
        parts += ["Domain randomization:", _block(ranges)]
    return ["## Training", *filter(None, parts)] if any(parts) else []


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _fence(text: str, shortest: int) -> str:
    """More backticks than the text has in a row, so that it cannot close them."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    text = _printable(text) or " "
    fence, gap = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{gap}{text}{gap}{fence}"


def _block(lines: list[str], language: str = "text") -> str:
    text = "\n".join(map(_printable, lines))
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"
