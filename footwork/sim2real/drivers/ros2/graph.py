"""ROS 2's graph over plain DDS: who publishes and subscribes to what, and a node's parameters."""

import secrets
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from cyclonedds import builtin
from cyclonedds.core import InstanceState
from cyclonedds.pub import DataWriter
from cyclonedds.qos import Policy, Qos
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2 import messages

_CYCLONE, _FAST_DDS = b"\x01\x10", b"\x01\x0f"  # vendor ids, with which their GUIDs begin
_LATCHED = Qos(Policy.Reliability.Reliable(max_blocking_time=0), Policy.Durability.TransientLocal)
_RESEND_S = 0.25


class Endpoint(NamedTuple):
    """Another node's publisher or subscription."""

    topic: str
    """The DDS name, such as rt/joint_states."""
    kind: str
    """The message's type, such as JointState."""
    vendor: bytes


def parameter_service(node: str) -> tuple[str, str]:
    """The DDS topics of the requests to a node's `get_parameters`, and of its replies. `node` is rt/NAME."""
    service = f"{node.removeprefix('rt/')}/get_parameters"
    return f"rq/{service}Request", f"rr/{service}Reply"


class Participant(dds.Participant):
    """A DDS participant that can see the ROS graph, and use one topic with several types."""

    def publishers(self) -> list[Endpoint]:
        """List the publishers of other nodes that have been discovered so far."""
        return self._endpoints(builtin.BuiltinTopicDcpsPublication)

    def subscriptions(self) -> list[Endpoint]:
        """List the subscriptions of other nodes that have been discovered so far."""
        return self._endpoints(builtin.BuiltinTopicDcpsSubscription)

    def latched_reader(self, topic: str) -> DataReader:
        """Subscribe to a String that was published once, perhaps long ago (transient-local durability)."""
        return DataReader(self._participant, self._topic(topic, messages.String), _LATCHED)

    def latched_writer(self, topic: str) -> DataWriter:
        """Advertise a String that later subscribers get too."""
        return DataWriter(self._participant, self._topic(topic, messages.String), _LATCHED)

    def parameters(self, node: str, names: Sequence[str], timeout_s: float) -> list[Any] | None:
        """Ask a node for its parameters. Gives None if it does not answer, or lacks one of them."""
        requests, replies = parameter_service(node)
        deadline_s = time.monotonic() + timeout_s
        vendors = dds.poll(lambda: [x.vendor for x in self.subscriptions() if x.topic == requests], timeout_s)
        # Services are not standard on the wire: rmw_cyclonedds puts a header before each message.
        request: Any
        if vendors == [_CYCLONE]:
            request = messages.CycloneParameterRequest(secrets.randbits(63), 1, list(names))
            kind: type = messages.CycloneParameterReply
        elif vendors == [_FAST_DDS]:
            request, kind = messages.ParameterRequest(list(names)), messages.ParameterReply
        else:
            return None
        reader = self.reader(replies, kind, depth=16, wakes=False, reliable=True)
        writer = self.writer(requests, type(request))

        def answers() -> list[Any]:  # the replies to other clients come here too
            ours = getattr(request, "client", None)
            taken = [x.values for x in dds.take(reader, 16) if getattr(x, "client", None) == ours]
            return [[x.value for x in values] for values in taken if len(values) == len(names)]

        while time.monotonic() < deadline_s:
            writer.write(request)
            if found := dds.poll(answers, _RESEND_S):
                return None if None in found[0] else list(found[0])
        return None

    def _endpoints(self, topic: Any) -> list[Endpoint]:
        reader: Any = builtin.BuiltinDataReader(self._participant, topic)
        return [
            Endpoint(x.topic_name, x.type_name.rpartition("::")[2].removesuffix("_"), x.key.bytes[:2])
            for x in dds.take(reader, 1 << 14)
            if x.sample_info.instance_state == InstanceState.Alive
            and x.participant_key != self._participant.guid
        ]

    @cached_property
    def _typed_topics(self) -> dict[tuple[str, type], Topic]:
        return {}

    def _topic(self, name: str, kind: type) -> Topic:
        if (name, kind) not in self._typed_topics:
            self._typed_topics[name, kind] = Topic(self._participant, name, kind)
        return self._typed_topics[name, kind]
