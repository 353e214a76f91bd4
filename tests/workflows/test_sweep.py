"""Sweeps: the search space, the ranking, failures, kills and several workers."""

import errno
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest

import footwork
from footwork.cli import main
from footwork.errors import UserError
from footwork.tasks import registry
from footwork.workflows import sweep_results, sweep_worker, sweeping
from footwork.workflows.loading import load_policy
from footwork.workflows.sweep_study import Study
from tests.workflows.aim import AIM
from tests.workflows.test_own_tasks import forget

ROOT = Path(__file__).parents[2]
DIAL = f"{Path(__file__).with_name('dial.py')}:make"
TINY = (
    "--algo ppo --threads 1 --envs 4 --steps 32 --learner.horizon 4 --learner.network.hidden-sizes 8 "
    "--learner.critic-hidden-sizes 8 --episodes 3"
)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sweep_worker, "POLL_S", 0.02)
    monkeypatch.setattr(sweep_worker, "SETTLE_S", 0.0)
    yield
    forget()


@pytest.fixture
def runs(monkeypatch):
    """Replaces training and evaluation. `calls` has each run's settings, and `score` gives its return."""
    fake = SimpleNamespace(calls=[], score=lambda point: point["seed"])

    def train(settings, out, **_):
        fake.calls.append(settings)
        return SimpleNamespace(policy=out / "policy.onnx")

    monkeypatch.setattr(sweeping, "train_with", train)
    monkeypatch.setattr(
        sweep_results.Evaluator, "__call__", lambda _, __, x: {"return": [fake.score(x), None]}
    )
    return fake


def cli(line, capsys, status=0):
    assert main(["sweep", *line.split()]) == status
    return capsys.readouterr()


def test_trials_are_scored_with_the_same_reward_weights_and_survive_a_failure(capsys):
    line = f"{DIAL} --over env.weight=1,50 env.breaks=True,False --out s {TINY}"
    swept = json.loads(cli(f"{line} --json", capsys).out)
    assert swept == json.loads(Path("s/results.json").read_text())
    good, bad = swept["trials"][:2], swept["trials"][2:]
    assert [x["score"] for x in good] == pytest.approx([0.1, 0.1])  # 0.1 s at the default weight of 1
    trained = [load_policy(x["runs"][0]["policy"]).info.training.task_settings for x in good]
    assert [x["weight"] for x in trained] == [1, 50]
    assert [x["state"] for x in bad] == ["failed"] * 2 and "a broken reward" in bad[0]["runs"][0]["error"]
    assert "Traceback" in Path(bad[0]["runs"][0]["folder"], "error.txt").read_text()

    Path("mended").touch()
    assert cli(line, capsys).out.count("failed:") == 2
    assert "failed" not in cli(f"{line} --retry", capsys).out


def test_a_policy_keeps_the_settings_that_it_cannot_run_without(capsys):
    line = f"--over env.history=1,2 {DIAL} --out s {TINY} --metric level --direction"
    table = cli(f"{line} maximize", capsys).out.splitlines()
    assert [row.split()[:4] for row in table[1:4]] == [
        ["rank", "trial", "env.history", "level"],
        ["1", "1", "2", "2"],
        ["2", "0", "1", "1"],
    ]
    assert table[-1] == f"The best is env.history=2 seed=0: {Path('s/trial-001-seed-0/policy.onnx')}"
    assert "env.history=1 seed=0" in cli(f"{line} minimize --show", capsys).out


def scored_on(monkeypatch, task, over):
    """The task on which each run is evaluated. Nothing is trained."""
    tasks = []
    monkeypatch.setattr(sweeping, "train_with", lambda *_, **__: SimpleNamespace(policy=Path()))
    monkeypatch.setattr(
        sweep_results, "evaluate", lambda _, task, **__: tasks.append(task) or SimpleNamespace(metrics={})
    )
    footwork.sweep(task, over, out="s")
    return tasks


@pytest.mark.parametrize(
    ("over", "expected"), [("ppo,sac", [(1, 1), (2, 1)]), ("sac,ppo", [(2, 5), (1, 5)])], ids=["ppo", "sac"]
)
def test_a_swept_learner_keeps_its_recipes_interface_but_not_its_rewards(over, expected, monkeypatch):
    tasks = scored_on(monkeypatch, DIAL.replace(":make", ":with_recipes"), f"algo={over}")
    assert [(x.history, x.rewards["one"].weight) for x in tasks] == expected


def test_a_run_from_state_keeps_its_sensors_beside_one_from_pixels(monkeypatch):
    tasks = scored_on(monkeypatch, "lift", {"pixels": [True, None]})
    assert list(tasks[0].actor) != list(tasks[1].actor) == list(registry.make("lift").actor)


@pytest.mark.slow
def test_a_gymnasium_task_is_scored_as_eval_scores_it():
    small = {"horizon": 4, "network": {"hidden_sizes": [8]}, "critic_hidden_sizes": [8]}
    fixed = {"algo": "ppo", "envs": 4, "steps": 32, "threads": 1, "learner": small, "progress": False}
    (trial,) = footwork.sweep(AIM, {"seed": [3, 5]}, out="s", episodes=6, **fixed).trials
    scores = [footwork.evaluate(run.policy, episodes=6).metrics["return"].mean for run in trial.runs]
    assert scores[0] != scores[1] and [run.score for run in trial.runs] == scores
    half = 12.706 * statistics.stdev(scores) / 2**0.5  # Student's t for one degree of freedom
    assert trial.interval == pytest.approx((trial.score - half, trial.score + half), abs=1e-3 * half)


def test_every_form_of_value_reaches_the_run(runs, capsys):
    over = "--over learner.network.hidden-sizes=[8,4],16 --over=steps=1e3,64 --over seed=1:2"
    cli(f"{DIAL} {over} --algo ppo --env.weight -2 --out s", capsys)
    found = [(x.learner.network.hidden_sizes, x.steps, x.seed, x.env.weight) for x in runs.calls]
    assert found == [(h, n, s, -2) for h in [(8, 4), (16,)] for n in (1000, 64) for s in (1, 2)]


@pytest.mark.parametrize("metric", ["touchdown_speed_m_s", "cost_of_transport"])
def test_a_gait_metric_can_rank(metric, runs, monkeypatch):
    monkeypatch.setattr(sweep_results.Evaluator, "__call__", lambda *_: {metric: [0.5, None]})
    swept = footwork.sweep("go2-walk", "seed=0", out="s", metric=metric, direction="minimize", episodes=2)
    assert swept.best.score == 0.5


def test_a_swept_learner_brings_its_own_flags(runs, capsys):
    cli(f"{DIAL} --over algo=sac,td3 --learner.buffer-size 999999 --out s", capsys)
    assert [(x.algo, x.learner.buffer_size) for x in runs.calls] == [("sac", 999999), ("td3", 999999)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--over env.wieght=1,2", "did you mean 'env.weight'"),
        ("--over env.history=1,two", "env.history cannot be 'two'"),
        ("--over env.history=1:2.5", "env.history cannot be '2.5'"),
        ("--over learner.gamma=0.5:7", "learner.gamma cannot be"),
        ("--over env.weight=2:1", "the lower first"),
        ("--over env.weight=0:1:log", "no log scale"),
        ("--over env.weight=0:1:0.1", ":log or :linear"),
        ("--over env.breaks=0:1", "not a number"),
        ("--over env.weight=1,1.0", "the same value twice"),
        ("--over env.weight=1, 2", "with no spaces"),
        ("--over env.weight=1,2 env.weight=3", "swept twice"),
        ("--over seed=1,2 --seed 3", "given twice"),
        ("--over algo=ppo,sac learner.epochs=2,3", "with algo=sac learner.epochs=2: unknown setting"),
        ("--over task=a,b", "one task"),
        ("--seed 1", "with --over"),
        ("--over seed=1,2 --metric levle", "did you mean 'level'"),
        ("--over seed=1,2 --metric level", "--direction"),
        ("--over seed=1,2 --storage me:secret", "not a database URL"),
        ("--over seed=1,2 --study mine", "add --storage"),
        ("--over seed=1,2 --device cuda:99", "cuda"),
        ("--over seed=1,2 --show", "no sweep to show"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(words, cause, runs, capsys):
    error = cli(f"{DIAL} {words} --out s", capsys, 2).err
    assert cause in error and error.count("\n") == 1 and "secret" not in error
    assert not runs.calls and not Path("s").exists()


def test_a_folder_keeps_to_its_own_sweep_but_takes_more_seeds(runs):
    footwork.sweep(DIAL, "env.weight=1,2", out="s", steps=64)
    with pytest.raises(UserError, match="steps is 64, not 128"):
        footwork.sweep(DIAL, "env.weight=1,2", out="s", steps=128)
    with pytest.raises(UserError, match="--over is"):
        footwork.sweep(DIAL, "env.weight=1,3", out="s", steps=64)
    swept = footwork.sweep(DIAL, ["env.weight=1.0,2", "seed=0,4"], out="s", steps=64, threads=2)
    assert [x.seed for x in runs.calls] == [0, 0, 4, 4] and swept.best.score == 2
    Path("s/sweep.json").unlink()
    with pytest.raises(UserError, match="holds other runs"):
        footwork.sweep(DIAL, "env.weight=1,2", out="s", steps=64)


def test_a_search_closes_in_and_resumes_as_if_unbroken(runs):
    def score(point):
        if len(runs.calls) == 5:
            raise KeyboardInterrupt
        return abs(point["env.weight"] + 1)

    runs.score = score
    search = {"over": "env.weight=-100:-0.001", "trials": 18, "direction": "minimize"}
    with pytest.raises(KeyboardInterrupt, match="the same command"):
        footwork.sweep(DIAL, out="broken", **search)
    with Path("broken/study.journal").open("ab") as journal:
        journal.write(b'{"op_code":4,"worker_id":"half of a li')
    resumed, whole = (footwork.sweep(DIAL, out=out, **search) for out in ("broken", "whole"))
    assert [x.settings for x in resumed.trials] == [x.settings for x in whole.trials]
    assert len(runs.calls) == 2 * 18 + 1
    weights = [x.env.weight for x in runs.calls[-18:]]
    assert statistics.median(weights) > -10 and whole.best.score < 0.5  # on a linear scale, the median is -50
    journal = optuna.storages.JournalStorage(
        optuna.storages.journal.JournalFileBackend("broken/study.journal")
    )
    assert optuna.load_study(study_name="sweep", storage=journal).best_value == whole.best.score


def test_a_small_range_of_whole_numbers_is_tried_once_each(runs):
    footwork.sweep(DIAL, "env.history=1:4", out="s")
    assert sorted(x.env.history for x in runs.calls) == [1, 2, 3, 4]


@pytest.fixture
def few_draws(monkeypatch):
    """Fails a search that would never end."""
    draws, ask = iter(range(1000)), optuna.Study.ask
    monkeypatch.setattr(optuna.Study, "ask", lambda *x: (next(draws), ask(*x))[1])


def test_a_search_ends_when_a_range_has_no_more_numbers(runs, few_draws):
    footwork.sweep(DIAL, "env.weight=1:1.0000000000000004", out="s", trials=4)
    assert 2 <= len(runs.calls) == len({x.env.weight for x in runs.calls}) <= 3


def test_nothing_is_suggested_once_another_worker_has_added_the_last_point(few_draws):
    space = sweeping.Space({"steps": sweeping.Range(1, 2, False)}, [0])
    study = Study(Path(), None, "sweep", space, "maximize")
    for steps in (1, 2):
        study.add({"steps": steps})
    assert study.suggest({}, "random", 2, 0) is None


def test_a_full_disk_stops_the_sweep_and_fails_no_trial(runs, capsys):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    runs.score = full
    assert "free some space" in cli(f"{DIAL} --over seed=1,2 --out s", capsys, 2).err
    runs.score = lambda _: 1 / 0
    assert cli(f"{DIAL} --over seed=1,2 --out s", capsys, 1).out.count("ZeroDivisionError") == 2


@pytest.mark.parametrize("storage", [None, pytest.param("sqlite:///study.db", marks=pytest.mark.slow)])
def test_two_workers_share_the_runs(storage, runs, monkeypatch):
    monkeypatch.setattr(sweep_worker, "SETTLE_S", 0.05)
    met, first, results = threading.Barrier(2, timeout=60), threading.local(), {}

    def score(point):
        if not vars(first):
            first.started = started.set()
            met.wait()  # only two workers at once get past this
        return point["env.weight"]

    def work(name):
        out = name if storage else "s"
        results[name] = footwork.sweep(DIAL, ["env.weight=1,3", "seed=0,1"], out=out, storage=storage)

    runs.score, started, other = score, threading.Event(), threading.Thread(target=work, args=["a"])
    other.start()
    assert started.wait(60)
    work("b")
    other.join()
    assert {(x.env.weight, x.seed) for x in runs.calls} == {(1, 0), (1, 1), (3, 0), (3, 1)}
    assert storage or len(runs.calls) == 4  # claims in a database can cross, on a machine that is very busy
    assert [[x.score for x in swept.trials] for swept in results.values()] == [[3, 1]] * 2


def test_a_run_whose_worker_has_gone_silent_is_taken_over(runs, monkeypatch):
    def gone(_):
        raise KeyboardInterrupt

    runs.score, shared = gone, {"over": "seed=7", "storage": "sqlite:///study.db"}
    with pytest.raises(KeyboardInterrupt):
        footwork.sweep(DIAL, out="a", **shared)
    runs.score, waits = lambda _: 1.0, []
    clock = SimpleNamespace(monotonic=lambda: 100 * sum(waits), sleep=lambda s: waits.append(s > 0))
    monkeypatch.setattr(sweep_worker, "time", clock)
    assert footwork.sweep(DIAL, out="b", **shared).best.score == 1 and sum(waits) == 3
    with pytest.raises(UserError, match="another study"):
        footwork.sweep(DIAL, "seed=7", out="a")


def test_a_worker_whose_clock_is_ahead_leaves_a_live_run_alone(runs, monkeypatch):
    begun, may_end, polls = threading.Event(), threading.Event(), []
    beats, note = threading.Condition(), Study.note

    def noted(*arguments):
        note(*arguments)
        with beats:
            beats.notify()

    def sleep(seconds):
        """Each wait of the second worker lasts 200 s by its clock, and in truth until a heartbeat."""
        if seconds and threading.current_thread() is not other and not may_end.is_set():
            polls.append(200)
            with beats:
                assert beats.wait(60) and beats.wait(60)
            if len(polls) == 3:
                may_end.set()
                other.join()

    def now():
        return time.time() + (1000 + sum(polls)) * (threading.current_thread() is threading.main_thread())

    def score(_):
        begun.set()
        return float(threading.current_thread() is other and may_end.wait(60))

    monkeypatch.setattr(sweep_worker, "time", SimpleNamespace(time=now, monotonic=now, sleep=sleep))
    monkeypatch.setattr(sweep_worker, "HEARTBEAT_S", 0.02)
    monkeypatch.setattr(Study, "note", noted)
    runs.score, shared = score, {"over": "seed=7", "storage": "sqlite:///study.db"}
    (other := threading.Thread(target=lambda: footwork.sweep(DIAL, out="a", **shared))).start()
    try:
        assert begun.wait(60)
        footwork.sweep(DIAL, out="b", **shared)
    finally:
        may_end.set()
        other.join()
    assert len(runs.calls) == 1 and len(polls) == 3


def test_a_point_that_two_workers_add_at_once_is_one_trial():
    space = sweeping.Space({"steps": [1, 2]}, [0])
    one, other = (Study(Path(), None, "sweep", space, "maximize") for _ in range(2))
    for study, steps in ((one, 1), (other, 1), (other, 2)):
        study.add({"steps": steps})
    assert one.points() == {0: {"steps": 1}, 2: {"steps": 2}}


def start(words):
    command = [sys.executable, "-m", "footwork", "sweep", DIAL, *f"{TINY} {words}".split()]
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=env)


@pytest.mark.slow
def test_kills_change_no_policy(capsys):
    words, rng = "--over learner.gamma=0.5,0.9 seed=0,1 --steps 640 --checkpoint-steps 64", random.Random(0)
    cli(f"{DIAL} {TINY} {words} --out whole", capsys)
    for name in ("trial-000-seed-0", "trial-000-seed-1/checkpoints", "trial-001-seed-0/policy.onnx"):
        with start(f"{words} --out killed") as worker:
            while not Path("killed", name).exists() and worker.poll() is None:
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.02))
            worker.kill()
        assert worker.returncode == -9
    cli(f"{DIAL} {TINY} {words} --out killed", capsys)
    whole, killed = ([x.read_bytes() for x in sorted(Path(s).glob("*/*.onnx"))] for s in ("whole", "killed"))
    assert len(whole) == 4 and whole == killed and not list(Path("killed").rglob("*.partial"))
    results = Path("killed/results.json").read_text()
    assert results.replace("killed", "whole") == Path("whole/results.json").read_text()


@pytest.mark.slow
def test_a_run_that_kills_its_worker_does_not_hold_up_the_others(capsys):
    words = "--over env.dies=True,False --out s"
    for _ in range(3):
        with start(words) as worker:
            worker.communicate()
    trials = json.loads(cli(f"{DIAL} {TINY} {words} --show --json", capsys).out)["trials"]
    assert [(x["settings"]["env.dies"], x["state"]) for x in trials] == [
        (False, "finished"),
        (True, "unfinished"),
    ]
