"""Run each page's commands and Python blocks in their order, shrunk to a few steps."""

import re
import shutil
import traceback
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

import footwork
from footwork.cli import main
from footwork.formats.locating import SHIPPED
from footwork.tasks import registry
from tests.docs import pages
from tests.importing.files import dog
from tests.manipulation.conftest import encoder  # noqa: F401
from tests.motions.clips import squat
from tests.motions.rigs import human

NOT_RUN = {
    "a robot, or the emulator, which the drivers' own tests run": (
        r"^(emulate|inspect|identify|deploy(?!.*own_driver))|--teleop|--rig|\.mcap"
        r"|Deployment|sim2real\.drivers|identified\.json"
    ),
    "a server or a download": r"://|--wandb|franka_emika|unitree_go1",
    "a policy that has been trained well enough not to fall": r"replay runs\S* --save-clip",
    "a GPU, or a library with an environment of its own": r"cuda|isaaclab|ExternalPolicyFile|metaworld",
    "a file or a package that only the reader has": (
        r"outputs/|my-recordings|My.?Env|model\.zip|export_sb3|import-policy|dance\.pkl|trot\.csv|runs/both"
        r"|my\.py|mine\.py:(make|act)"
    ),
}
"""By what they need, patterns of the snippets that are left out. So is any that reads what those write."""
SHRUNK = {
    r"^(train|finetune|sweep) (?!.*--resume)": "--steps 64 --envs 8",
    r"^(train|finetune|sweep|imitate|check) ": "--threads 1",
    r"^train .*--resume": "--steps 512",
    r"^(train|finetune|sweep|eval) (?!.*(--resume|--backend|gym:|cheetah|runs/ant))": "--backend mujoco",
    r"^(eval|finetune|sweep) (?!.*(gym:|cheetah|runs/ant|runs/three))": "--env.episode-s 0.4",
    r"^(eval|finetune|sweep|demos) ": "--episodes 2",
    r"^finetune .*--method dagger": "--dagger.updates 2",
    r"^sweep ": "--trials 1",
    r"^demos ": "--image-size 16",
    r"^imitate ": "--updates 2 --head-updates 2 --views 1 --paraphrases 2 --text-encoder {encoder}",
    r"^check ": "--levels 0 --trials 1",
    r"^check (run|runs/(walk|g1|grip))$": "--command 0.3 0 0 --each 0.5",
    r"^play ": "--viewer none --seconds 0.1",
    r"^replay (?!.*\.(csv|npz|rollout)( |$))": "--seconds 0.1",
    r"^replay .*--record": "--seconds 0.1",
    r"^replay (?!.*--(save|record))": "--save shown.rrd",
    r"^replay .*\.(mp4|gif)": "--video.width 64",
}
"""The flags that are added to each command line that matches. The last value of a flag counts."""
TINY = {"steps": 64, "envs": 8, "threads": 1}
SHORT = {"episodes": 2, "backend": "mujoco", "env": {"episode_s": 0.4}}
SHRUNK_CALLS = {
    "train": TINY | {"backend": "mujoco"},
    "sweep": TINY | {"trials": 1, "episodes": 2},
    "evaluate": SHORT,
    "compare": SHORT | {"env": {"episode_s": 1.5}},
}
SHRUNK_CODE = {
    r"\d_000_000": "256",
    r"num_envs=\d{4}": "num_envs=16",
    r"seconds=\d+": "seconds=0.2",
    r'viewer="web"': 'viewer="none"',
    r'(\.mp4", .*?)(, video=.*)?\)$': r'\1, video={"width": 64})',
    r"env\.render\(\)": "None",  # OpenGL may be absent
}


def snippets(page):
    """The page's Python blocks as text, and its commands as lists of arguments."""
    missing = set()
    for block in pages.blocks(pages.read(page), "python", *pages.SHELLS):
        for snippet in [block.content] if block.info == "python" else pages.commands(block.content):
            text = snippet if isinstance(snippet, str) else " ".join(snippet)
            written = set(re.findall(r"--out (\S+)", text))
            if re.search("|".join(NOT_RUN.values()), text) or missing & (set(text.split()) - written):
                missing |= written
            else:
                missing -= written
                yield snippet


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    """By a pattern of its path, a function that makes a file which a page supposes the reader to have."""
    run = footwork.train("go2-walk", out=tmp_path_factory.mktemp("go2"), **SHRUNK_CALLS["train"]).folder

    def shipped(name, inside=""):
        def copy(path):
            (path / inside).parent.mkdir(exist_ok=True)
            shutil.copy(SHIPPED / f"{name}.onnx", path / inside)

        return copy

    def model(path):
        robot = re.search("go2|g1|so101|leap", str(path).lower())[0]
        shutil.copy(footwork.robots.load(robot).mjcf, path)

    function = pages.blocks(pages.read("docs/bases.md"), "python")[-1].content
    red = {"instruction": "put the red cube on the target"}
    return {
        r"DIR|runs/(walk|flat|my-run|go2-walk-.*)": lambda path: shutil.copytree(run, path),
        r".*\.safetensors": lambda path: shutil.copy(next(run.glob("checkpoints/*")), path),
        r"runs/(old|new)": shipped("go2-walk", "policy.onnx"),
        r"runs/state": shipped("lift", "policy.onnx"),
        r"runs/base": shipped("so101-stack", "base.onnx"),
        r"policy\.onnx": shipped("go2-walk"),
        r".*/scene.*\.xml": model,
        r".*\.urdf": lambda path: path.write_text(dog()),
        r"(dance|bow)\.(csv|npz)": lambda path: footwork.write_motion(replace(squat(), name="dance"), path),
        r"dance\.bvh": lambda path: path.write_bytes(human().bvh()),
        r"walk\.rollout": lambda path: footwork.record("go2-walk", seconds=0.1).save(path),
        r"mine\.py": lambda path: path.write_text(function),
        r"demos": lambda path: footwork.demonstrate("so101-pick", path, episodes=2, image_size=16, env=red),
    }


def provide(words, stand_ins):
    for word in words:
        path = Path(word.partition(":")[0])
        for pattern, make in stand_ins.items():
            if re.fullmatch(pattern, path.as_posix()) and not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                make(path)


def run_command(args, stand_ins, encoder):  # noqa: F811
    outputs = ("--out", "--record", "--save-clip") if "--resume" not in args else ()
    provide([word for before, word in pairwise(args) if before not in outputs], stand_ins)
    more = [x for pattern, x in SHRUNK.items() if re.search(pattern, " ".join(args))]
    status = main([*args, *(word.format(encoder=encoder) for word in " ".join(more).split())])
    assert status in ((0, 1) if args[0] == "check" else (0,))  # a policy of a few steps fails its check


def run_python(code, names, stand_ins):
    provide(re.findall(r'"([^"\s]+)"', code), stand_ins)
    for pattern, smaller in SHRUNK_CODE.items():
        code = re.sub(pattern, smaller, code, flags=re.MULTILINE)
    exec(code, names)


def shrunk(function, changes):
    return lambda *args, **options: function(*args, **options | changes)


@pytest.mark.parametrize("page", [page for page in pages.PAGES if any(snippets(page))])
def test_the_snippets_run(page, stand_ins, encoder, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pages.ROOT / "examples", "examples")
    for name, changes in SHRUNK_CALLS.items():
        monkeypatch.setattr(footwork, name, shrunk(getattr(footwork, name), changes))
    task = registry.make("lift")  # for a block that adds to the reader's own task
    names = {"footwork": footwork, "task": task, "robot": task.robot, "expert": task.expert}
    failures = []
    for snippet in snippets(page):
        try:
            if isinstance(snippet, str):
                run_python(snippet, names, stand_ins)
            else:
                run_command(snippet, stand_ins, encoder)
        except Exception:
            failures.append(f"{snippet}\n{traceback.format_exc(-2)}")
    assert not failures, "\n".join(failures)
