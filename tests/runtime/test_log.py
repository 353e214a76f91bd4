import errno
import io
import json
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer

from footwork import robots
from footwork.cli import main
from footwork.errors import UserError
from footwork.formats.deploy_log import Event, append_events, read_log
from footwork.formats.policy_file import PolicyInfo
from footwork.formats.recording import Recording
from footwork.replay import scene_of
from footwork.sim2real.runtime.inputs import Script
from footwork.sim2real.runtime.link import Job
from footwork.sim2real.runtime.recorder import Recorder
from footwork.workflows.deploying import Deployment
from footwork.workflows.log_playback import recording_of
from tests.importing.files import imported, walker
from tests.runtime.bench import PERIOD_S, WALKER, Bench, Mock, toy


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


def test_it_has_a_profile_schemas_an_index_and_the_time_of_day(run):
    typesys = pytest.importorskip("rosbags.typesys")
    store, log = typesys.get_typestore(typesys.Stores.EMPTY), read_log(run[1])
    with run[1].open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        summary, events = reader.get_summary(), list(reader.iter_messages(["/events"]))
        assert reader.get_header().profile == "ros2" and all(
            x.message_index_offsets for x in summary.chunk_indexes
        )
    assert len(summary.chunk_indexes) > 10
    assert [summary.schemas[x.schema_id].encoding for x in summary.channels.values()] == ["ros2msg"] * 4
    assert 0 < time.time() - summary.statistics.message_start_time / 1e9 < 3600
    schema = events[0][0]
    store.register(typesys.get_types_from_msg(schema.data.decode(), schema.name))
    decoded = [store.deserialize_cdr(message.data, schema.name) for *_, message in events]
    assert [(x.kind, x.name, x.detail) for x in decoded] == [event[1:] for event in log.events]


def test_a_log_of_format_1_still_opens(tmp_path):
    layout = {"states": {"joint_pos": 3, "joint_vel": 3}, "sent": {"target": 3}, "ticks": {"joint_target": 3}}
    header = {"format": 1, "policy": toy().info.model_dump(mode="json"), "run": {}, "layout": layout}
    event = Event(0.25, "fault", "tilt", "it leans")
    with (tmp_path / "old.mcap").open("wb") as file:
        writer = Writer(file, use_chunking=False)
        writer.start()
        writer.add_metadata("footwork.log", {key: json.dumps(value) for key, value in header.items()})
        events, states = (
            writer.register_channel("/events", "json", 0),
            writer.register_channel("/states", "cdr", 0),
        )
        writer.add_message(events, 250_000_000, json.dumps(event._asdict()).encode(), 0)
        writer.add_message(states, 500_000_000, b"\0\1\0\0" + np.arange(6, dtype="<f4").tobytes(), 0)
        writer.finish()
    log = read_log(tmp_path / "old.mcap")
    assert log.complete and log.events == (event,) and log.states["time_s"].tolist() == [0.5]
    assert log.states["joint_vel"].tolist() == [[3, 4, 5]]


def test_events_are_added_to_a_log_that_was_cut_anywhere(run, tmp_path):
    data, path, last = run[1].read_bytes(), tmp_path / "cut.mcap", Event(9.5, "fault", "sender_lost", "é")
    first_chunk = make_reader(io.BytesIO(data)).get_summary().chunk_indexes[0].chunk_start_offset
    for size in (*np.random.default_rng(2).integers(3000, len(data), 20), first_chunk + 5, len(data)):
        path.write_bytes(data[:size])
        before = read_log(path)
        append_events(path, [last])
        after = read_log(path)
        assert after.events == (*before.events, last) and len(after.states["time_s"]) == len(
            before.states["time_s"]
        )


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


def test_replay_shows_an_imported_robot_from_its_run_and_else_says_why_not(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    imported(walker().replace('"bot"', '"go2"'), out="run/robot")  # with a built-in robot's name
    robot = robots.load("run/robot")
    joints = len(robot.joint_names)
    per_joint = {key: getattr(toy().info, key)[:1] * joints for key in _PER_JOINT}
    info = toy().info.model_dump() | per_joint | {"robot": "go2", "joint_names": robot.joint_names}
    info = PolicyInfo(**info | {"training": {"imported_robot": True}})
    mock = Mock(replace(WALKER, robot="go2", joint_names=robot.joint_names))
    for name, policy_path in (
        ("a.mcap", "run/policy.onnx"),
        ("run/b.mcap", None),
        ("c.mcap", "gone/policy.onnx"),
    ):
        recorder = Recorder(Job(info, {}, Path(name), policy_path=policy_path), mock, mock.read(0))
        recorder.add("states", 0.0, mock.read(0)._asdict())
        recorder.close()
    for shown in (recording_of("a.mcap"), recording_of("run/b.mcap"), recording_of("c.mcap", "run/robot")):
        assert (
            len(shown.scene.shapes) == len(scene_of(robot.model).shapes) > 0
            and robot.base in shown.body_names
        )
    assert "only plots" not in caplog.text
    assert not recording_of("c.mcap").scene.shapes and "only plots" in caplog.text


_PER_JOINT = ("kp", "kd", "effort_limit", "velocity_limit", "joint_limits", "default_joint_pos")
