"""What a command does without, in order to start quickly."""

import importlib
import json
import os
import subprocess
import sys

import onnx

from footwork.cli import help_cache
from footwork.policies import ALGOS
from footwork.tasks import registry

REPORT = """
import sys
from footwork.cli import main
status = main()
print(*{name.partition(".")[0] for name in sys.modules}, file=sys.stderr)
sys.exit(status)
"""


def loading(line, **variables):
    """The output of a command in a process of its own, and the packages that it loaded."""
    command = [sys.executable, "-c", REPORT, *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, check=True)
    return done.stdout, set(done.stderr.splitlines()[-1].split())


def test_list_needs_no_torch_and_names_what_there_is():
    output, loaded = loading("list --json")
    groups = json.loads(output)
    assert "torch" not in loaded
    assert groups["learners"] == {name: learner.description for name, learner in ALGOS.items()}
    for folder in registry.FAMILIES:
        for name, entry in importlib.import_module(f"footwork.tasks.{folder}.family").TASKS.items():
            assert groups["tasks"][name] == entry.description


def test_training_loads_nothing_slow_that_it_does_not_use(tmp_path):
    flags = "--steps 16 --envs 4 --learner.horizon 4 --backend mujoco"
    loaded = loading(f"train go2-walk {flags} --out {tmp_path}")[1]
    assert not loaded & {"scipy", "gymnasium", "ml_dtypes", "matplotlib", "stable_baselines3", "sympy"}
    onnx.checker.check_model(tmp_path / "policy.onnx", full_check=True)


def test_help_is_the_same_without_torch_the_second_time(tmp_path):
    first, second = (loading("train so101-reach --help", FOOTWORK_CACHE=str(tmp_path)) for _ in range(2))
    assert first[0] == second[0] and "--learner.gamma" in first[0]
    assert "torch" in first[1] - second[1]


def test_help_is_written_again_for_another_width_or_a_damaged_cache(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("FOOTWORK_CACHE", str(tmp_path))
    for columns, page in (("80", "a"), ("80", "unused"), ("90", "b")):
        monkeypatch.setenv("COLUMNS", columns)
        help_cache.show(["train", "-h"], lambda page=page: print(page))
    (file,) = (tmp_path / "help").iterdir()
    file.write_bytes(file.read_bytes()[:-1])
    help_cache.show(["train", "-h"], lambda: print("c"))
    assert capsys.readouterr().out.split() == ["a", "a", "b", "c"]


def test_help_that_depends_on_a_users_file_is_never_cached():
    for line in ("train mine.py:make -h", "train walk --robot dog -h", "train go2-walk --settings a.toml -h"):
        assert not help_cache.is_cacheable(line.split())
