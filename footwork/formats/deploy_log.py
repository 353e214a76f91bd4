"""The log of a run on a robot: an MCAP file that grows as the run goes, and can be read after a kill.

Times are seconds since the run began, on one monotonic clock; in the file they are added to the Unix time of
that moment. Joints are in the first policy's order. It has MCAP's ros2 profile, so other tools can plot it.
"""

import json
import math
import struct
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader
from mcap.writer import MCAP0_MAGIC, CompressionType, Writer

from footwork.errors import UserError
from footwork.formats.policy_file import Command, PolicyInfo
from footwork.formats.policy_set import Member, merged_commands

SUFFIX = ".mcap"
FORMAT = 2
"""Format 1 counted time from 0, and had its events as JSON."""
SEVERAL_POLICIES_FORMAT = 3
"""Format 2 with a list of policies, which an older reader would take for the first one's run."""
METADATA_KEY = "footwork.log"
MAX_BYTES = 4 << 30
MAX_INPUT_SIZE = 4096
"""Larger inputs, such as images, are not logged."""
_MAX_RECORD_BYTES = 16 << 20
_CDR_HEADER = b"\0\1\0\0"
_CHUNK_S = 0.1  # what a kill can lose
_EVENT_SCHEMA = "footwork/msg/Event", "ros2msg", b"float64 time_s\nstring kind\nstring name\nstring detail"
_CHANNEL_METADATA = {"offered_qos_profiles": ""}  # which the profile asks for
_RECORD_HEAD = struct.Struct("<BQ")

Layout = dict[str, dict[str, int]]
"""By channel, the length of each field. All are float32, but for a leading float64 named robot_time_s."""


class Event(NamedTuple):
    """A change of mode or, where there are several, of policy; a fault; or a note."""

    time_s: float
    kind: str
    """mode, policy, fault or note."""
    name: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class DeployLog:
    """A run's log. Each table maps `time_s` to (rows,) float64, and its other fields to (rows, length)."""

    info: PolicyInfo
    """The first policy's."""
    run: Mapping[str, Any]
    """driver, period_s, started, dry_run, lockstep, policy_path, and excite: the amplitude, in rad. With
    several policies also blend_s, and recover: the name of the recovery policy, or None."""
    states: Mapping[str, np.ndarray]
    """Every state, by its arrival: joint_pos, joint_vel and, where the robot has them, joint_torque,
    imu_quat, imu_gyro, imu_accel and robot_time_s (rows,)."""
    sent: Mapping[str, np.ndarray]
    """target, kp, kd and torque_on (rows,), by when each was first sent. Each holds until the next.
    With wheels also velocity, the speed targets."""
    ticks: Mapping[str, np.ndarray]
    """The policy's steps, by the arrival of the state that each used: joint_target, latency_s (rows,) from
    then until the target was sent, any command as clamped, and other inputs, flattened. With several
    policies also policy (rows,), its index; an input or command that it does not take is NaN."""
    events: tuple[Event, ...]
    complete: bool
    """False if the run was killed before it closed the file."""
    others: tuple[Member, ...] = ()
    """The policies after the first."""

    @property
    def policies(self) -> tuple[Member, ...]:
        """All of the run's policies, with any recovery policy last."""
        name = self.run.get("name") or self.info.task
        return Member(name, self.info, path=self.run.get("policy_path")), *self.others

    @property
    def commands(self) -> tuple[Command, ...]:
        """What the columns of the ticks' command are."""
        return merged_commands([member.info for member in self.policies])

    @property
    def targets(self) -> np.ndarray:
        """The targets of `sent` as a policy gives them: angles, and speeds for wheels."""
        return np.where(self.info.is_velocity, self.sent.get("velocity", 0), self.sent["target"])

    def policy_at(self, time_s: np.ndarray) -> np.ndarray:
        """The index of the policy that was the last to start by each time. Before any has, it is 0."""
        names, starts = [x.name for x in self.policies], [x for x in self.events if x.kind == "policy"]
        indices = np.array([0, *(names.index(event.name) for event in starts)])
        return np.asarray(indices[np.searchsorted([event.time_s for event in starts], time_s, "right")])

    def mode_at(self, time_s: np.ndarray) -> np.ndarray:
        """The mode at each time, by the names of the runtime's modes, such as ramp, run, fallen or damp."""
        changes = [event for event in self.events if event.kind == "mode"]
        names = np.array(["passive", *(event.name for event in changes)])
        return np.asarray(names[np.searchsorted([event.time_s for event in changes], time_s, "right")])


def layout_of(info: PolicyInfo, readings: Mapping[str, int], inputs: Mapping[str, int]) -> Layout:
    """Lay out a log's channels, from the lengths of a state's fields and of the policy's other inputs."""
    joints = len(info.joint_names)
    speeds = {"velocity": joints} if info.is_velocity.any() else {}
    return {
        "states": dict(sorted(readings.items(), key=lambda item: item[0] != "robot_time_s")),
        "sent": {"target": joints, "kp": joints, "kd": joints, "torque_on": 1} | speeds,
        "ticks": {"joint_target": joints, "latency_s": 1}
        | {name: size for name, size in inputs.items() if 0 < size <= MAX_INPUT_SIZE},
    }


class LogWriter:
    """Writes records to `stream` in short chunks, and keeps only their index. Time 0 is its creation."""

    def __init__(
        self,
        stream: IO[bytes],
        info: PolicyInfo,
        run: Mapping[str, Any],
        layout: Layout,
        policies: Sequence[Member] = (),
    ) -> None:
        """`policies` are all of a run's, if it has several. `info` is the first one's."""
        self._writer = Writer(stream, compression=CompressionType.NONE, enable_data_crcs=True)
        self._writer.start(profile="ros2", library="footwork")
        self._start_ns, self._flushed_s = time.time_ns(), 0.0
        header = {"format": FORMAT, "policy": info.model_dump(mode="json"), "run": run, "layout": layout}
        header["start_ns"] = self._start_ns
        if len(policies) > 1:
            others = [[x.name, x.info.model_dump(mode="json"), x.path] for x in policies[1:]]
            header |= {"format": SEVERAL_POLICIES_FORMAT, "run": {**run, "name": policies[0].name}}
            header["others"] = others
        self._writer.add_metadata(METADATA_KEY, {key: json.dumps(value) for key, value in header.items()})
        self._rows = {name: np.zeros((), _dtype(fields)) for name, fields in layout.items()}
        schemas = {
            name: (f"footwork/msg/{name.title()}", "ros2msg", _schema(x)) for name, x in layout.items()
        }
        self._channels = {
            name: self._writer.register_channel(
                f"/{name}", "cdr", self._writer.register_schema(*schema), _CHANNEL_METADATA
            )
            for name, schema in ({"events": _EVENT_SCHEMA} | schemas).items()
        }

    def add(self, channel: str, time_s: float, values: Mapping[str, Any]) -> None:
        """A row of states, sent or ticks. Values that the layout does not have are ignored."""
        row = self._rows[channel]
        for name in row.dtype.names or ():
            row[name] = values[name]
        self._message(channel, time_s, _CDR_HEADER + row.tobytes())

    def event(self, event: Event) -> None:
        """Write an event, with all that came before it."""
        self._message("events", event.time_s, _encoded(event))
        self._writer.flush()

    def finish(self) -> None:
        """Write the file's index and footer."""
        self._writer.finish()

    def _message(self, channel: str, time_s: float, data: bytes) -> None:
        time_ns = self._start_ns + max(0, round(time_s * 1e9))
        self._writer.add_message(self._channels[channel], time_ns, data, time_ns)
        if time_s - self._flushed_s >= _CHUNK_S:
            self._flushed_s = time_s
            self._writer.flush()


def append_events(path: Path, events: Sequence[Event]) -> None:
    """Add events to a log whose writer was killed, in place of any record that it left half written."""
    with path.open("r+b") as file:
        metadata = next((x for x in _records(file) if isinstance(x, records.Metadata)), None)
        if metadata is None:
            return
        end, size = len(MCAP0_MAGIC), path.stat().st_size
        while file.seek(end) + _RECORD_HEAD.size <= size:
            opcode, length = _RECORD_HEAD.unpack(file.read(_RECORD_HEAD.size))
            if opcode == Opcode.DATA_END or end + _RECORD_HEAD.size + length > size:
                break
            end += _RECORD_HEAD.size + length
        # Its own channel is declared again, in case the kill came before the first chunk.
        builder, (name, encoding, text) = RecordBuilder(), _EVENT_SCHEMA
        records.Schema(id=1, name=name, encoding=encoding, data=text).write(builder)
        channel = {"topic": "/events", "message_encoding": "cdr", "metadata": _CHANNEL_METADATA}
        records.Channel(id=1, schema_id=1, **channel).write(builder)  # type: ignore[arg-type]
        for event in events:
            time_ns = int(metadata.metadata["start_ns"]) + round(event.time_s * 1e9)
            times = {"log_time": time_ns, "publish_time": time_ns}
            records.Message(channel_id=1, data=_encoded(event), sequence=0, **times).write(builder)
        file.truncate(file.seek(end))
        file.write(builder.end())


def _encoded(event: Event) -> bytes:
    body = struct.pack("<d", event.time_s)
    for text in event[1:]:
        data = text.encode(errors="replace") + b"\0"
        body += bytes(-len(body) % 4) + struct.pack("<I", len(data)) + data
    return _CDR_HEADER + body


def _texts_of_event(data: bytes, version: int) -> Iterator[str]:
    if version == 1:
        yield from map(str, Event(**json.loads(data))[1:])
        return
    end = len(_CDR_HEADER) + 8
    for _ in Event._fields[1:]:
        start = end + -end % 4 + 4
        end = start + struct.unpack_from("<I", data, start - 4)[0]
        yield data[start : end - 1].decode()


def read_log(path: Path | str) -> DeployLog:
    """Read all that reached a log, even if it is cut short."""
    path = Path(path)
    if not path.is_file():
        raise UserError(f"there is no file {path}; give the path of a log that `footwork deploy` wrote")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES >> 30} GiB; record a shorter run")
    try:
        with path.open("rb") as file:
            return _parse(_records(file), path)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check its permissions") from error
    except Exception as error:  # the MCAP reader lets struct's, Unicode's and its codecs' errors through
        raise UserError(
            f"{path} is damaged or is not an MCAP file; give a log of `footwork deploy`"
        ) from error


def _records(file: IO[bytes]) -> Iterator[Any]:
    whole = _Whole(file)
    try:
        yield from StreamReader(whole, validate_crcs=True, record_size_limit=_MAX_RECORD_BYTES).records  # type: ignore[arg-type]
    except EOFError:
        return


class _Whole:
    """The MCAP reader would take a short read for a whole field."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        if not 0 <= size <= _MAX_RECORD_BYTES:
            raise ValueError("a field is too long")
        data = self._file.read(size)
        if len(data) < size:
            raise EOFError
        return data


def _parse(stream: Iterator[Any], path: Path) -> DeployLog:
    header: dict[str, Any] = {}
    topics: dict[int, str] = {}
    times: dict[str, list[int]] = {name: [] for name in ("states", "sent", "ticks")}
    bodies = {name: bytearray() for name in times}
    events, complete = [], False
    for record in stream:
        if isinstance(record, records.Message):
            topic, time_ns = topics[record.channel_id], record.log_time - header.get("start_ns", 0)
            if topic in times:
                times[topic].append(time_ns)
                bodies[topic] += record.data[len(_CDR_HEADER) :]
            elif topic == "events":
                events.append(Event(time_ns / 1e9, *_texts_of_event(record.data, header["format"])))
        elif isinstance(record, records.Channel):
            topics[record.id] = record.topic.removeprefix("/") if header else ""
        elif isinstance(record, records.Metadata) and record.name == METADATA_KEY:
            header = {key: json.loads(text) for key, text in record.metadata.items()}
            if header["format"] not in (1, FORMAT, SEVERAL_POLICIES_FORMAT):
                raise UserError(f"{path} has a format that this footwork does not read; upgrade footwork")
        complete |= isinstance(record, records.Footer)
    if not header:
        raise UserError(f"{path} has no run of footwork's in it; give a log that `footwork deploy` wrote")
    info, layout = PolicyInfo.model_validate(header["policy"]), header["layout"]
    joints = len(info.joint_names)
    if {layout["states"]["joint_pos"], layout["states"]["joint_vel"], layout["sent"]["target"]} != {joints}:
        raise ValueError("the layout is not the policy's")
    tables = {name: _table(times[name], bodies[name], layout[name]) for name in times}
    others = tuple(
        Member(str(name), PolicyInfo.model_validate(other), path=file)
        for name, other, file in header.get("others", ())
    )
    log = DeployLog(
        info, dict(header["run"]), **tables, events=tuple(events), complete=complete, others=others
    )
    log.policy_at(np.zeros(0))  # which fails if an event names a policy that is not there
    return log


def _table(times_ns: list[int], body: bytearray, fields: Mapping[str, int]) -> dict[str, np.ndarray]:
    rows = np.frombuffer(body, _dtype(fields))
    if len(rows) != len(times_ns) or any(map(int.__gt__, times_ns, times_ns[1:])):
        raise ValueError("rows of the wrong size, or out of order")
    return {"time_s": np.array(times_ns, np.float64) / 1e9} | {name: rows[name].copy() for name in fields}


_SCALARS = {"robot_time_s": "<f8", "torque_on": "<f4", "latency_s": "<f4", "policy": "<f4"}


def _dtype(fields: Mapping[str, int]) -> np.dtype:
    if 4 * math.fsum(fields.values()) > _MAX_RECORD_BYTES:
        raise ValueError("a row is too long")
    return np.dtype([(k, _SCALARS[k]) if k in _SCALARS else (k, "<f4", (n,)) for k, n in fields.items()])


def _schema(fields: Mapping[str, int]) -> bytes:
    kinds = {"<f8": "float64", "<f4": "float32"}
    lines = [f"{kinds[_SCALARS[k]]} {k}" if k in _SCALARS else f"float32[{n}] {k}" for k, n in fields.items()]
    return "\n".join(lines).encode()
