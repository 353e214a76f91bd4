"""The emulator in a thread, and drivers and other nodes that meet it on loopback, in domains 42 to 47."""

import itertools
import time
from contextlib import closing, contextmanager
from functools import cache

from footwork import robots
from footwork.formats.locating import find_policy
from footwork.formats.policy_file import PolicyFile
from footwork.sim2real.drivers import dds
from footwork.sim2real.drivers.ros2 import driver, graph
from footwork.sim2real.emulator import ros2
from footwork.sim2real.emulator.plant import Plant
from footwork.workflows.emulating import Emulation
from tests.feetech import arms

WAIT_S = 120
DOMAINS = itertools.cycle(range(42, 48))
load = cache(robots.load)
go2_info = cache(lambda: PolicyFile(find_policy("go2-walk")).info)


@contextmanager
def playing(robot="go2", **settings):
    plant = Plant(load(robot))
    server = ros2.create(ros2.Settings(domain=next(DOMAINS), rate=100, **settings), plant)
    with arms.playing(Emulation(plant, server)) as emulation:
        yield emulation


def make(emulation, info=None, **changes):
    flags = {key: x for key, x in emulation.server.deploy_flags.items() if key != "driver"}
    return closing(
        driver.create(driver.Settings(**flags | {"timeout": WAIT_S} | changes), info or go2_info())
    )


def stranger(emulation):
    return closing(graph.Participant(dds.loopback(), int(emulation.server.deploy_flags["domain"])))


def eventually(condition):
    deadline_s = time.monotonic() + WAIT_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return value
