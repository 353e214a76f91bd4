"""Fault bits, the battery and the remote, in states that are decoded with no network."""

import json
from pathlib import Path

import numpy as np
import pytest

from footwork.sim2real.drivers.unitree import layouts
from footwork.sim2real.drivers.unitree.codec import Codec, pack
from footwork.sim2real.drivers.unitree.robots import MODELS
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Response

REAL = Path(__file__).parents[3] / "shared/hardware/go2_real_lowstate.json"
G1_JOINTS = MODELS["g1"].description.joint_names


def feed(codec, robot, message, states=1):
    """Decode the message so many times, 2 ms apart, and give the faults."""
    layout = MODELS[robot].state
    for _ in range(states):
        message["tick"] += 2
        layout.seal(message)
        assert codec.decode(layout.encode(message))
    return codec.faults()


def real_go2():
    if not REAL.exists():
        pytest.skip("the state of a real Go2 is not here")
    packet = bytes.fromhex(json.loads(REAL.read_text())["cdr_hex"])
    assert Codec(MODELS["go2"]).decode(packet)  # with the robot's own CRC
    return layouts.GO_STATE.decode(packet)


def own_go2():
    """A healthy, warm Go2 with no remote, which loses some packets and is not charging."""
    message = layouts.GO_STATE.blank()
    motors = message["motor_state"][:12]
    motors["temperature"], motors["lost"], motors["reserve"] = np.linspace(30, 78, 12), 9, (0, 600)
    message["bit_flag"], message["bms_state"]["soc"] = 0x24, 63
    message["bms_state"]["cell_vol"][:8] = 3835
    return message


@pytest.mark.parametrize("healthy", [real_go2, own_go2])
def test_a_healthy_go2_has_no_fault_and_trips_on_each_error_flag(healthy):
    codec = Codec(MODELS["go2"])
    assert feed(codec, "go2", healthy(), 1600) == {} and not codec.from_emulator
    assert codec.health.status() == (78, "RL_calf_joint", 63, pytest.approx(30.68, abs=0.05))
    assert list(codec.health.warnings()) == ["no remote is on, so its emergency stop does not work"]
    for slot, name in enumerate(MODELS["go2"].description.joint_names):
        message = healthy()
        message["motor_state"]["reserve"][slot, 0] = flags = 1 << slot % 8
        assert feed(codec, "go2", message) == {
            Fault.MOTOR_FAULT: f"{name} reports the error flags {flags:#x}"
        }
    for bit, words in {
        0x80: "motor timeout",
        0x40: "MCU timeout",
        2: "current fault",
        0x10: "",
        1: "",
    }.items():
        message = healthy()
        message["bit_flag"] |= bit
        faults = feed(codec, "go2", message)
        assert words in faults[Fault.MOTOR_FAULT] if words else not faults


@pytest.mark.parametrize(("celsius", "warns", "trips"), [(80, 0, 0), (85, 1, 0), (86, 0, 1)])
def test_a_motor_is_either_near_its_limit_or_past_it(celsius, warns, trips):
    codec, message = Codec(MODELS["go2"]), own_go2()
    message["motor_state"]["temperature"][0] = celsius
    assert len(feed(codec, "go2", message)) == trips and len(list(codec.health.warnings())) == warns


def test_only_a_fatal_or_lasting_bit_below_the_arms_damps_a_g1():
    def response(slot, code, states):
        codec, message = Codec(MODELS["g1"]), layouts.HG_STATE.blank()
        message["motor_state"]["motorstate"][slot] = code
        ((fault, detail),) = feed(codec, "g1", message, states).items()
        assert detail.startswith(f"{G1_JOINTS[slot]} reports the code {code:#x} (")
        return MODELS["g1"].description.responses[fault]

    for slot in range(29):
        grave = Response.DAMP if slot < 15 else Response.STOP
        assert {response(slot, bit, 1) for bit in (0x2, 0x8, 0x20000, 0x40000, 0x100000)} == {Response.STOP}
        assert {response(slot, bit, 1) for bit in (0x1, 0x4, 0x200, 0x1008, 0x80000000)} == {grave}
    assert [response(14, 0x8, states) for states in (240, 260)] == [Response.STOP, Response.DAMP]
    assert response(15, 0x8, 260) == Response.STOP


def test_scattered_warnings_do_not_add_up_and_bits_are_named():
    codec, message = Codec(MODELS["g1"]), layouts.HG_STATE.blank()
    for code in (0x40008, 0) * 3:
        message["motor_state"]["motorstate"][3] = code
        words = "left_knee_joint reports the code 0x40008 (transient undervoltage, communication check error)"
        assert feed(codec, "g1", message, 150) == ({Fault.MOTOR_WARNING: words} if code else {})


def test_a_command_timeout_counts_only_once_commands_are_sent():
    codec, message = Codec(MODELS["g1"]), layouts.HG_STATE.blank()
    message["motor_state"]["motorstate"][:29] = 0x40000000
    assert not feed(codec, "g1", message, 300)
    codec.encode(MotorCommand(*np.zeros((3, 29))))
    assert not feed(codec, "g1", message, 200)
    assert "command timeout" in feed(codec, "g1", message, 100)[Fault.MOTOR_WARNING]


@pytest.mark.parametrize("robot", MODELS)
def test_a_remote_that_falls_silent_stops_the_run_in_order(robot):
    codec, message = Codec(MODELS[robot]), MODELS[robot].state.blank()
    message["wireless_remote"] = np.frombuffer(pack([]), np.uint8)
    assert not feed(codec, robot, message, 1600)  # an idle remote is still there
    message["wireless_remote"] = 0
    assert not feed(codec, robot, message, 1490)
    assert list(feed(codec, robot, message, 20)) == [Fault.REMOTE_LOST]
    assert MODELS[robot].description.responses[Fault.REMOTE_LOST] is Response.STOP


def test_the_sticks_of_a_remote_that_the_go2_has_lost_are_not_followed():
    codec, message = Codec(MODELS["go2"]), layouts.GO_STATE.blank()
    message["wireless_remote"] = np.frombuffer(pack([], forward=1.0), np.uint8)
    assert not feed(codec, "go2", message) and codec.orders().command["vx"] == 1
    message["bit_flag"] = 0x20
    assert list(feed(codec, "go2", message)) == [Fault.REMOTE_LOST] and codec.orders().command["vx"] == 0


def test_a_g1_stops_under_20_percent():
    codec, battery = Codec(MODELS["g1"]), layouts.HG_BATTERY.blank()
    for charge, faults in ((20, []), (19, [Fault.LOW_BATTERY])):
        battery["soc"] = charge
        codec.decode_battery(layouts.HG_BATTERY.encode(battery))
        assert list(codec.faults()) == faults and codec.health.status().battery_percent == charge
