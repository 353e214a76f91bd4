"""A Cyclone DDS participant on one named interface. Import this inside `errors.optional`.

Declare 8-bit unsigned fields as `types.byte`, never `types.uint8`: Cyclone 0.10, which robots run, crashes
when it discovers a type with the latter.
"""

import socket
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar
from xml.sax.saxutils import quoteattr

from cyclonedds.core import DDSException, InstanceState, ReadCondition, SampleState, ViewState, WaitSet
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import annotations, make_idl_struct
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from footwork.errors import UserError, unknown

T = TypeVar("T")

LISTEN_S = 0.3
"""A topic is quiet once nobody has sent on it for this long."""
LOOPBACKS = ("lo", "lo0")
# Cyclone 11 and 0.10 differ on multicast over loopback, and meet only by this unicast discovery.
# With the usual prune delay, a participant that is made in a domain over 30 s old is announced to nobody.
_LOOPBACK = """<General><Interfaces><NetworkInterface name={name} multicast="false"/></Interfaces>
<AllowMulticast>false</AllowMulticast></General>
<Discovery><ParticipantIndex>auto</ParticipantIndex><Peers><Peer address="127.0.0.1"/></Peers>
<InitialLocatorPruneDelay>inf</InitialLocatorPruneDelay></Discovery>"""
_NETWORK = "<General><Interfaces><NetworkInterface name={name}/></Interfaces></General>"
_USUAL_REMEDY = "give --interface and --domain (0 for a real robot), as `footwork emulate` prints them"
_RELIABLE = Policy.Reliability.Reliable(max_blocking_time=0)
_domains: dict[int, tuple[str, Domain]] = {}
"""Cyclone sets a domain up once in a process, so each is kept, with its interface."""


class _LastingDomain(Domain):
    def __del__(self) -> None:
        """It ends with the process. Cyclone's own shutdown can wait for ever after a peer was killed."""


class Address(NamedTuple):
    """Where a driver looks for its robot."""

    interface: str
    domain: int

    @staticmethod
    def given(interface: str | None, domain: int | None, remedy: str = _USUAL_REMEDY) -> "Address":
        """The address in a driver's flags. Neither has a default, so that no robot is reached by accident."""
        if interface is None or domain is None:
            raise UserError(f"there is no default network; {remedy}")
        return Address(interface, domain)

    @property
    def may_be_emulator(self) -> bool:
        """Whether it is on this computer, and outside the domain of real robots."""
        return self.interface in LOOPBACKS and self.domain != 0


def loopback() -> str:
    """The name of this computer's loopback interface."""
    return next(name for _, name in socket.if_nameindex() if name in LOOPBACKS)


def check_interface(interface: str) -> None:
    """Raise `UserError` unless this computer has a network interface of this name."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interface not in interfaces:
        raise unknown("network interface", interface, interfaces)


def configuration(interface: str) -> str:
    """Cyclone's XML configuration for one interface. On loopback, nothing leaves the machine."""
    body = (_LOOPBACK if interface in LOOPBACKS else _NETWORK).format(name=quoteattr(interface))
    return f'<CycloneDDS><Domain id="any">{body}</Domain></CycloneDDS>'


class Participant:
    """A DDS participant. Readers are best-effort and writers reliable, which matches either kind of peer."""

    def __init__(self, interface: str, domain: int) -> None:
        check_interface(interface)
        try:
            if domain not in _domains:
                _domains[domain] = interface, _LastingDomain(domain, configuration(interface))
            if _domains[domain][0] != interface:
                raise UserError(f"this process has domain {domain} on {_domains[domain][0]}; use another")
            self._participant = DomainParticipant(domain)
        except DDSException as error:
            raise UserError(
                f"DDS cannot start on {interface}, domain {domain}; check that it is up and has an address"
            ) from error
        self._topics: dict[str, Topic] = {}
        self._waitset = WaitSet(self._participant)
        self._conditions: list[ReadCondition] = []

    def reader(
        self, topic: str, kind: type, depth: int = 1, wakes: bool = True, reliable: bool = False
    ) -> DataReader:
        """Subscribe to what others write on a topic. With `wakes`, its samples end a `wait`.

        A `reliable` reader has lost samples sent again, and hears nothing from a best-effort writer.
        """
        reliability = _RELIABLE if reliable else Policy.Reliability.BestEffort
        qos = Qos(reliability, Policy.History.KeepLast(depth), Policy.IgnoreLocal.Participant)
        reader: DataReader = DataReader(self._participant, self._topic(topic, kind), qos)
        if wakes:
            self._conditions.append(
                ReadCondition(reader, SampleState.Any | ViewState.Any | InstanceState.Any)
            )
            self._waitset.attach(self._conditions[-1])
        return reader

    def writer(self, topic: str, kind: type, depth: int = 1) -> DataWriter:
        """Advertise a topic. The last `depth` samples are kept for readers that lost them."""
        # With only the last samples kept, a write never waits for a slow reader.
        qos = Qos(_RELIABLE, Policy.History.KeepLast(depth))
        return DataWriter(self._participant, self._topic(topic, kind), qos)

    def command_writer(self, topic: str, kind: type, timeout_s: float) -> DataWriter:
        """Advertise motor commands, and wait until the robot listens, lest the first ones be lost."""
        writer = self.writer(topic, kind)

        def is_heard() -> bool:
            self.announce()
            return bool(writer.get_matched_subscriptions())

        if not poll(is_heard, timeout_s, interval_s=0.002):
            raise UserError(f"the robot does not listen on {topic}; check its firmware's version")
        return writer

    def announce(self) -> None:
        """Make this participant known to peers that Cyclone's own discovery does not reach, if any."""

    def wait(self, timeout_s: float) -> bool:
        """Whether a reader has samples, within this time."""
        return bool(self._waitset.wait(max(0, int(timeout_s * 1e9))))

    def arrivals(self, timeout_s: float) -> Iterator[float]:
        """Yield the time whenever a reader has samples, until the time-out. The caller must take them."""
        deadline_s = time.monotonic() + timeout_s
        while self.wait(deadline_s - time.monotonic()):
            yield (arrived_s := time.monotonic())
            if arrived_s >= deadline_s:
                return

    def close(self) -> None:
        """Delete the participant, with its readers and writers."""
        self._participant.__del__()  # the binding's only way to delete an entity, and with it its children

    def _topic(self, name: str, kind: type) -> Topic:
        if name not in self._topics:
            self._topics[name] = Topic(self._participant, name, kind)
        return self._topics[name]


def struct(package: str, name: str, fields: dict[str, Any]) -> Any:
    """Declare a message type under the name that ROS 2 gives it."""
    declared = make_idl_struct(name, f"{package}.msg.dds_.{name}", fields)
    return annotations.final(annotations.autoid("sequential")(declared))


def as_packets(declared: Any) -> Any:
    """Make a type's samples carry only their bytes, as `data`. NumPy reads them faster than the binding."""

    def wrap(data: bytes) -> Any:
        packet = declared.__new__(declared)
        packet.data = data
        return packet

    declared.deserialize = staticmethod(wrap)
    declared.serialize = lambda packet, **_: packet.data
    return declared


def take(reader: DataReader, most: int = 1) -> list[Any]:
    """Samples, the oldest first, without the notices of writers that have left."""
    return [sample for sample in reader.take(most) if sample.sample_info.valid_data]


def poll(find: Callable[[], T], timeout_s: float, interval_s: float = 0.01) -> T:
    """Call `find` until it gives something or the time is up. This waits, so it is not for the loop."""
    deadline_s = time.monotonic() + timeout_s
    while not (found := find()) and time.monotonic() < deadline_s:
        time.sleep(interval_s)
    return found


def falls_quiet(reader: DataReader, patience_s: float = 0.0) -> bool:
    """Listen to a topic, and tell whether it is quiet now, or becomes so within `patience_s`."""

    def is_quiet() -> bool:
        time.sleep(LISTEN_S)
        return not take(reader)

    take(reader)  # that may be old
    return poll(is_quiet, patience_s, interval_s=0.0)
