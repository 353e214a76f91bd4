"""The base class of protocol servers: the part of the emulator that speaks a wire protocol.

A server's module offers:

- `Settings`, whose fields all have defaults and become flags;
- `create(settings, plant: Plant) -> ProtocolServer`, which opens the wire;
- if it likes, `furnish(settings, spec: mujoco.MjSpec) -> mujoco.MjSpec`, which gets the robot's model and
  gives the scene to play: the same with objects and cameras added, or another that holds the robot;
- if `create` changes the plant's bodies, `adapt_plant(settings, plant: Plant)`, which does so beforehand,
  since a viewer opens before the wire.

The emulator calls, from one thread: `publish`, then `serve` until the period is over, then steps the plant by
a period. In lock step it calls `serve` until that returns True, so the driver's period must be the same.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any


class ProtocolServer(ABC):
    """The robot's end of a wire protocol, between a driver and the plant."""

    period_s: float
    """A whole number of the plant's steps, which are 1 ms."""
    deploy_flags: Mapping[str, str]
    """What `footwork deploy` needs to reach it, such as {"driver": "feetech", "port": "/dev/pts/3"}."""
    deploy_switches: tuple[str, ...] = ()
    """The flags with no value that a rehearsal needs besides, such as --release."""
    faults: tuple[str, ...] = ()
    """Those that it acts out while they are in `plant.faults`. The plant has its own too."""
    buttons: tuple[str, ...] = ()
    """What `press` takes."""

    @abstractmethod
    def serve(self, timeout_s: float) -> bool:
        """Wait at most this long for packets, answer them, and pass motor commands to `plant.command`.

        It may return early. True means that a motor command came, which ends a cycle of the driver's.
        """

    def publish(self) -> None:  # noqa: B027
        """Send what the robot sends unasked. It is left out while the plant has the fault `stale_state`."""

    def press(self, button: str) -> None:  # noqa: B027
        """Press a button of the robot's remote for a moment."""

    def report(self) -> Mapping[str, Any]:
        """Give additions to the emulator's last report, such as where an object ended up."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Close the port or socket."""
