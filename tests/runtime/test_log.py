import errno
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

from footwork.cli import main
from footwork.errors import UserError
from footwork.formats.deploy_log import read_log
from footwork.formats.recording import Recording
from footwork.sim2real.runtime.inputs import Script
from footwork.workflows.deploying import Deployment
from tests.runtime.bench import PERIOD_S, Bench, Mock, toy


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    bench = Bench(
        commands=Script([[0.5, 0, 9]]), seconds=0.2, log=tmp_path_factory.mktemp("log") / "run.mcap"
    )
    return bench, bench.loop.run().log


def test_the_log_has_every_state_and_all_that_was_sent(run):
    bench, path = run
    log = read_log(path)
    assert log.complete and log.info == toy().info and log.run["lockstep"]
    assert [event[1:] for event in log.events] == [event[1:] for event in bench.events]
    assert np.diff(log.states["time_s"]) == pytest.approx(PERIOD_S)
    in_force = np.searchsorted(log.sent["time_s"], log.states["time_s"], "right") - 1
    for i, name in enumerate(("target", "kp", "kd")):
        assert np.array_equal(log.sent[name][in_force], np.float32([sent[i] for sent in bench.robot.sent]))
    running = log.mode_at(log.ticks["time_s"]) == "run"
    assert running.sum() >= 10 and (log.ticks["command"][running] == np.float32([0.5, 0, 0.6])).all()


def test_other_tools_decode_it(run):
    typesys = pytest.importorskip("rosbags.typesys")
    store, log = typesys.get_typestore(typesys.Stores.EMPTY), read_log(run[1])
    with run[1].open("rb") as file:
        schema, _, message = next(make_reader(file).iter_messages(["/ticks"]))
    store.register(typesys.get_types_from_msg(schema.data.decode(), schema.name))
    decoded = store.deserialize_cdr(message.data, schema.name)
    assert decoded.joint_target.tolist() == log.ticks["joint_target"][0].tolist()
    assert decoded.command.tolist() == log.ticks["command"][0].tolist()


def test_a_log_that_is_cut_anywhere_gives_its_beginning(run, tmp_path):
    data, whole, path = run[1].read_bytes(), read_log(run[1]), tmp_path / "cut.mcap"
    counts = []
    for size in np.sort(np.random.default_rng(0).integers(3000, len(data) - 3000, 40)):
        path.write_bytes(data[:size])
        log = read_log(path)
        counts.append(len(log.states["time_s"]))
        assert not log.complete
        assert np.array_equal(log.states["joint_pos"], whole.states["joint_pos"][: counts[-1]])
    assert counts == sorted(counts) and counts[-1] > 0.8 * len(whole.states["time_s"])


def test_garbage_is_read_or_refused_in_one_line(run, tmp_path):
    random, data, path = np.random.default_rng(1), run[1].read_bytes(), tmp_path / "bad.mcap"
    for _ in range(300):
        damaged = np.frombuffer(data[:6000], np.uint8).copy()
        damaged[random.integers(0, len(damaged), random.integers(1, 4))] = random.integers(256)
        path.write_bytes(damaged.tobytes() if random.random() < 0.9 else data[:8] + random.bytes(200))
        with suppress(UserError):
            log = read_log(path)
            assert log.states["joint_pos"].shape == (len(log.states["time_s"]), 3)
    number = data.index(np.float32(0.6).tobytes(), len(data) // 10)
    for contents in (b"", b"time,joint\n", data[:number] + b"\1" + data[number + 1 :]):
        path.write_bytes(contents)
        with pytest.raises(UserError, match="footwork deploy"):
            read_log(path)


def test_a_log_is_never_overwritten(run):
    with pytest.raises(UserError, match="never overwritten"):
        Deployment(toy(), Mock(), log=run[1])


def test_a_full_disk_stops_the_log_and_not_the_robot(tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "open", lambda *_: Full())
    bench = Bench(seconds=0.2, log=tmp_path / "run.mcap")
    bench.loop._recorder._spool._thread.join()
    assert bench.loop.run().fault is None and "run" in bench.modes
    assert any("No space left" in event.name for event in bench.events)


def test_replay_opens_the_log_of_a_robot_that_has_no_model(run, tmp_path):
    files = ["--save", str(tmp_path / "a.rrd"), "--record", str(tmp_path / "a.rollout")]
    assert main(["replay", str(run[1]), *files]) == 0
    assert Recording.load(tmp_path / "a.rollout").joint_pos[-1] == pytest.approx(run[0].robot.pos)
    assert main(["replay", str(run[1]), *files, "--seconds", "1"]) == 2
