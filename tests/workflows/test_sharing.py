"""Folders for the Hugging Face Hub, and hf:// policies from a mock of it on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import onnx
import pytest
import yaml
from huggingface_hub import ModelCard, constants
from markdown_it import MarkdownIt

import footwork
from footwork.cli import main
from footwork.errors import UserError
from footwork.formats.locating import SHIPPED, find_base, find_policy
from footwork.workflows.loading import load_policy, robot_of
from tests.workflows.runs import files

RUNS = Path(__file__).parents[1] / "frozen/runs"
WALK = SHIPPED / "go2-walk.onnx"


class Hub(BaseHTTPRequestHandler):
    """Serves hub/OWNER/NAME/REVISION as the Hub serves a model's files and its tree."""

    def do_GET(self):
        self.server.requests.append(self.path)
        parts = [unquote(x) for x in urlsplit(self.path).path.removeprefix("/api/models").split("/")[1:]]
        owner, name, kind, revision, *rest = parts
        if name in ("gated", "down"):
            return self.answer(*{"gated": (403, "GatedRepo"), "down": (403, "")}[name])
        if not (repo := Path("hub", owner, name)).is_dir():
            return self.answer(401, "RepoNotFound")
        commits = {hashlib.sha1(x.name.encode()).hexdigest(): x for x in repo.iterdir()}
        commit = next((x for x, folder in commits.items() if revision in (x, folder.name)), None)
        if commit is None:
            return self.answer(404, "RevisionNotFound")
        held = files(commits[commit])
        if kind == "tree":
            tree = [{"type": "file", "path": x, "size": len(data), "oid": "0"} for x, data in held.items()]
            return self.answer(200, "", commit, json.dumps(tree).encode())
        data = held.get("/".join(rest))
        return (
            self.answer(404, "EntryNotFound", commit) if data is None else self.answer(200, "", commit, data)
        )

    do_HEAD = do_GET

    def answer(self, status, error, commit="", data=b""):
        self.send_response(status)
        tag = f'"{hashlib.sha1(data).hexdigest()}"'
        headers = {"X-Error-Code": error, "X-Repo-Commit": commit, "ETag": tag, "Content-Length": len(data)}
        for key, value in headers.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(data if self.command == "GET" else b"")

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", url)
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def put(source, name):
    (path := Path("hub", name)).parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, path)


def edited(out, **changes):
    model = onnx.load(WALK)
    (entry,) = (x for x in model.metadata_props if x.key == "footwork")
    values = json.loads(entry.value)
    values["training"] |= changes.pop("training", {})
    entry.value = json.dumps(values | changes)
    onnx.save(model, out)
    return out


def test_a_run_goes_to_the_hub_and_scores_the_same_from_there(capsys, monkeypatch):
    assert main(["export", str(RUNS / "imported"), "--hub", "hub/lab/dog/main"]) == 0
    assert "hf upload OWNER/NAME" in capsys.readouterr().out
    assert Path("hub/lab/dog/main/policy.onnx").read_bytes() == (RUNS / "imported/policy.onnx").read_bytes()
    assert not Path("hub/lab/dog/main/settings.json").exists()
    put(__file__, "lab/dog/main/robot/run_me.py")
    scores = []
    for policy in (str(RUNS / "imported"), "hf://lab/dog"):
        flags = "--episodes 2 --backend mujoco --env.episode-s 0.1 --json"
        assert main(["eval", policy, *flags.split()]) == 0
        scores.append(json.loads(capsys.readouterr().out)["return"])
    assert scores[0] == scores[1] and not list(Path("cache").rglob("*.py"))

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "cache" in Path(robot_of(load_policy("hf://lab/dog"))).parts
    with pytest.raises(UserError, match="not in the cache"):
        find_policy("hf://lab/cat")


def test_a_residual_brings_its_base():
    footwork.export(RUNS / "residual/policy.onnx", hub="hub/lab/pick/main")
    policy = load_policy("hf://lab/pick")
    base = find_base(Path(policy.name), policy.info)
    assert base.parent == Path(policy.name).parent
    assert base.read_bytes() == (RUNS / "residual/base.onnx").read_bytes()


def test_an_address_may_name_a_revision_and_a_file():
    old = Path(put(RUNS / "go2-ppo/policy.onnx", "lab/dog/v1/policy.onnx")).read_bytes()
    put(RUNS / "go2-ppo/policy.onnx", "lab/dog/v1/slow/policy.onnx")
    put(WALK, "lab/dog/main/policy.onnx")
    for address in ("hf://lab/dog", "hf://lab/dog/", Path("hf://lab/dog/policy.onnx")):
        assert find_policy(address).read_bytes() == WALK.read_bytes()
    for end in ("@v1", "@v1/slow", "@v1/slow/policy.onnx", "/slow/policy.onnx@v1"):
        assert find_policy(f"hf://lab/dog{end}").read_bytes() == old


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://lab", "write hf://OWNER/NAME"),
        ("hf://lab/dog/../cat", "leads out of its repository"),
        ("hf://lab/cat", "has no model lab/cat"),
        ("hf://lab/gated", "ask for access"),
        ("hf://lab/down", "HTTP 403"),
        ("hf://lab/dog@v9", "no revision 'v9'"),
        ("hf://lab/dog", "holds no policy.onnx; name one of its files: hf://lab/dog/text.onnx"),
        ("hf://lab/dog/text.onnx", "hf://lab/dog/text.onnx is cut short"),
        ("hf://lab/dog/model.pt", "only .onnx files"),
    ],
)
def test_a_wrong_address_gets_one_line(address, cause, capsys):
    for name in ("text.onnx", "model.pt"):
        put(__file__, f"lab/dog/main/{name}")
    assert main(["eval", address]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1]


def test_nothing_that_a_downloaded_file_names_is_run_or_fetched(hub, capsys):
    Path("theirs.py").write_text("open('ran', 'w').close()")
    put(edited("code.onnx", task="theirs.py:make"), "lab/code/main/policy.onnx")
    assert main(["eval", "hf://lab/code"]) == 2
    assert "runs only if you name it" in capsys.readouterr().err and not Path("ran").exists()

    base = {"name": "hf://lab/other", "sha256": "0", "follow_steps": 1, "bound": [0.1] * 12}
    put(edited("residual.onnx", base=base), "lab/residual/main/policy.onnx")
    assert main(["eval", "hf://lab/residual"]) == 2
    assert "give --base" in capsys.readouterr().err and not any("other" in x for x in hub.requests)


@pytest.mark.parametrize("element", ['<include file="../../mine.xml"/>', '<compiler meshdir="/meshes"/>'])
def test_a_downloaded_robot_stays_in_its_folder(element):
    folder = shutil.copytree(RUNS / "imported", "hub/lab/dog/main")
    Path(folder, "robot/robot.xml").write_text(f"<mujoco>{element}</mujoco>")
    for _ in range(2):  # also from the cache
        with pytest.raises(UserError, match="outside the robot's folder"):
            find_policy("hf://lab/dog")


def test_the_card_gives_the_files_own_facts():
    policy = footwork.export("go2-walk", hub="out")
    card, info = ModelCard.load("out/README.md"), load_policy(policy).info
    assert policy.read_bytes() == WALK.read_bytes()
    assert card.data.library_name == "footwork" and {"go2", "go2-walk"} <= set(card.data.tags)
    row = next(x for x in card.text.splitlines() if x.startswith(info.joint_names[2])).split()[1:]
    joint = info.default_joint_pos[2], *info.joint_limits[2], info.kp[2], info.kd[2], info.effort_limit[2]
    assert list(map(float, row)) == pytest.approx(joint, rel=1e-4)
    assert info.training.command in card.text and "50 Hz" in card.text


def test_users_text_stays_text_in_the_card():
    text = "MINE`` ```\n---\nlicense: x\n# <b>[a](b)</b> | *c* \u202e`"
    names, training = [f"{text}{i}" for i in range(12)], {"command": text, "learner": text, "version": text}
    commands = [{"name": text, "range": [0, 1]}]
    changes = {"task": text, "robot": text, "variant": text, "inputs": {"command": text}}
    footwork.export(
        edited("a.onnx", joint_names=names, commands=commands, training=training, **changes), hub="h"
    )
    _, front, body = Path("h/README.md").read_text("utf-8").split("---\n", 2)
    assert list(yaml.safe_load(front)) == ["library_name", "pipeline_tag", "tags"] and "MINE" not in front
    tokens = [x for block in MarkdownIt().enable("table").parse(body) for x in block.children or [block]]
    assert {x.type for x in tokens if "MINE" in x.content or "<b>" in x.content} == {"code_inline", "fence"}
    assert "\u202e" not in body and not any(x.type.startswith(("link", "html", "em")) for x in tokens)


def test_a_folder_loses_nothing_without_force():
    footwork.export("go2-walk", hub="out")
    footwork.export("go2-walk", hub="out")
    Path("out/README.md").write_text("my own words")
    before = files(Path("out"))
    with pytest.raises(UserError, match="add --force"):
        footwork.export(RUNS / "imported/policy.onnx", hub="out")
    assert files(Path("out")) == before
    assert footwork.export("g1-walk", hub="out", force=True).read_bytes() != WALK.read_bytes()


def test_a_policy_that_has_left_its_run_needs_its_robot():
    alone = shutil.copy(RUNS / "imported/policy.onnx", "alone.onnx")
    with pytest.raises(UserError, match="give its folder as --robot"):
        footwork.export(alone, hub="out")
    footwork.export(alone, hub="out", robot=RUNS / "imported/robot")
    assert files(Path("out/robot")) == files(RUNS / "imported/robot")


@pytest.mark.slow
def test_a_run_whose_policy_is_out_of_date_is_exported_into_the_folder():
    shutil.copy(WALK, shutil.copytree(RUNS / "imported", "run") + "/policy.onnx")
    policy = footwork.export("run", hub="out")
    assert policy.read_bytes() == footwork.export(RUNS / "imported", "plain.onnx").read_bytes()
    assert Path("out/robot/robot.toml").is_file()


@pytest.mark.parametrize("task", ["g1-walk", "go2-wakl", "gym:Ant-v5", "theirs.py:make"])
@pytest.mark.parametrize("words", ["--out a.onnx", "--hub a"])
def test_export_refuses_another_task_than_the_runs(task, words, capsys):
    Path("theirs.py").write_text("open('ran', 'w').close()")
    assert main(["export", str(RUNS / "go2-ppo"), "--task", task, *words.split()]) == 2
    assert f"trained on go2-walk, not on {task}; leave out --task" in capsys.readouterr().err
    assert [x.name for x in Path().iterdir()] == ["theirs.py"]
