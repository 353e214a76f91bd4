"""Unitree's bytes, with no network."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

from footwork import robots
from footwork.sim2real.drivers.unitree import codec as remote
from footwork.sim2real.drivers.unitree import layouts
from footwork.sim2real.drivers.unitree.codec import Codec
from footwork.sim2real.drivers.unitree.robots import CRC_STREAK, MODELS
from footwork.sim2real.runtime.driver import Fault, MotorCommand, Signal

VECTORS = Path(__file__).parents[3] / "shared/hardware/unitree_vectors.json"
# The size, the CRC of an all-zero message, and the type's hashes in Unitree's C++ headers.
FACTS = {
    layouts.GO_COMMAND: (812, 0x4B5A4880, "832876ceec9737d69f6ed62a3f63", "52cc8eb0d427d692aa2b20a90540"),
    layouts.GO_STATE: (1180, 0x85F11EA6, "853a99e23d0daa1610b65c526b40", "08f239c471d3a27e67e7c7723184"),
    layouts.HG_COMMAND: (1004, 0xFE172F9F, "6569fc15f0d47aa8600b9e91fbbc", "42b0283aa7e1bb592ec898a0dbed"),
    layouts.HG_STATE: (2092, 0xD64BB04A, "2f38296b52aa0230b92d378b1e39", "2be9706c9587e8d8afd8bfc6de7b"),
}


BATTERY_HASH = "0cdba6862498f554ba927ba18de0"  # of the type in Unitree's Python SDK, under Cyclone 0.10.2


def fill(record, values):
    if isinstance(values, dict):
        assert list(values) == list(record.dtype.names)
        for name, value in values.items():
            fill(record[name], value)
    elif record.dtype.names:
        for i, value in enumerate(values):
            fill(record[i, ...], value)
    else:
        record[...] = values


def packet(robot, change=lambda message: None):
    layout = MODELS[robot].state
    message = layout.blank()
    change(message)
    layout.seal(message)
    return layout.encode(message)


@pytest.mark.parametrize("layout", FACTS)
def test_sizes_crcs_and_type_hashes(layout):
    pytest.importorskip("cyclonedds")
    from footwork.sim2real.drivers.unitree.idl import packet_type

    message, kind = layout.blank(), packet_type(layout).__idl__.get_type_info()
    layout.seal(message)
    hashes = [bytes(x.typeid_with_size.type_id.value).hex() for x in (kind.minimal, kind.complete)]
    assert (len(layout.encode(message)), message["crc"], *hashes) == FACTS[layout]
    battery = packet_type(layouts.HG_BATTERY).__idl__.get_type_id()
    assert bytes(battery.value).hex() == BATTERY_HASH


@pytest.mark.skipif(not VECTORS.exists(), reason="the vectors from Unitree's SDK are not here")
def test_bytes_equal_those_of_unitrees_sdk():
    vectors = json.loads(VECTORS.read_text())["vectors"]
    assert len(vectors) == 16
    for vector in vectors:
        model = MODELS[vector["robot"]]
        layout = model.command if vector["message"] == "LowCmd" else model.state
        message = layout.blank()
        fill(message, vector["fields"] | {"crc": 0})
        layout.seal(message)
        assert message["crc"] == vector["crc"] and bytes(message.data).hex() == vector["packed_hex"]
        assert layout.encode(message).hex() == vector["cdr_hex"]
        assert bytes(layout.decode(bytes.fromhex(vector["cdr_hex"])).data).hex() == vector["packed_hex"]


def test_the_crc_equals_one_that_goes_bit_by_bit():
    words, expected = np.random.default_rng(0).integers(2**32, size=50, dtype="<u4"), 0xFFFFFFFF
    for word in words.tolist():
        expected ^= word
        for _ in range(32):
            expected = (expected << 1 & 0xFFFFFFFF) ^ (0x04C11DB7 if expected >> 31 else 0)
    assert layouts.crc(words) == expected


def test_slots_are_unitrees():
    go2, g1 = (MODELS[name].description.joint_names for name in ("go2", "g1"))
    assert [go2[i] for i in (0, 4, 8, 11)] == [
        "FR_hip_joint",
        "FL_thigh_joint",
        "RR_calf_joint",
        "RL_calf_joint",
    ]
    assert [g1[i] for i in (9, 12, 18, 28)] == [
        f"{name}_joint" for name in ("right_knee", "waist_yaw", "left_elbow", "right_wrist_yaw")
    ]
    for name, model in MODELS.items():
        assert set(model.description.joint_names) == set(robots.load(name).joint_names)


def test_commands_have_the_headers_that_each_robot_wants():
    codec = Codec(MODELS["go2"])
    message = layouts.GO_COMMAND.decode(codec.encode(MotorCommand(*np.ones((3, 12)) * [[1], [2], [3]])))
    assert message["head"].tolist() == [0xFE, 0xEF] and message["level_flag"] == 0xFF
    assert message["motor_cmd"][11].tolist()[:6] == (1, 1, 0, 0, 2, 3)
    assert message["motor_cmd"][12].tolist()[:6] == (1, np.float32(2.146e9), 16000, 0, 0, 0)

    codec = Codec(MODELS["g1"])
    codec.decode(packet("g1", lambda message: message["mode_machine"].fill(5)))
    message = layouts.HG_COMMAND.decode(codec.encode(MotorCommand(*np.ones((3, 29)))))
    assert (message["mode_pr"], message["mode_machine"]) == (0, 5) and layouts.HG_COMMAND.is_sealed(message)


@pytest.mark.parametrize("robot", MODELS)
def test_garbage_gives_no_state_and_no_order_and_a_streak_is_a_fault(robot):
    random, codec, good = np.random.default_rng(0), Codec(MODELS[robot]), packet(robot)
    padding = set(range(len(good))) - set(MODELS[robot].state._from_packet)
    for i in range(1, 600):
        flipped = bytearray(good)
        flipped[random.choice([k for k in random.integers(len(good), size=20) if k not in padding])] ^= 4
        choices = [bytes(flipped), good[:4] + random.bytes(len(good) - 4), good[: random.integers(len(good))]]
        assert codec.decode(choices[i % 3]) is None and codec.orders() == ((), None, False)
        assert (Fault.BAD_CRC in codec.faults()) == (i >= CRC_STREAK)
    for _ in range(3):  # scattered ones are no streak
        assert codec.decode(good) and not any(codec.decode(good[:9]) for _ in range(CRC_STREAK - 1))
        assert not codec.faults()


@pytest.mark.parametrize("robot", MODELS)
def test_with_no_crc_check_garbage_is_read_without_a_crash(robot):
    random, codec, good = np.random.default_rng(1), Codec(MODELS[robot], check_crc=False), packet(robot)
    for _ in range(200):
        assert codec.decode(good[:4] + random.bytes(len(good) - 4))
        assert all(abs(x) <= 1.1 for x in (codec.orders().command or {}).values())
        assert Fault.OVERHEAT in codec.faults()


@pytest.mark.parametrize(
    ("robot", "part", "field", "index", "fine", "bad", "words"),
    [
        ("go2", "motor_state", "temperature", 4, 85, 86, "overheat: FL_thigh_joint is at 86 C"),
        ("go2", "bms_state", "soc", (), 10, 9, "low_battery: the battery is at 9%"),
        ("g1", "motor_state", "temperature", (3, 0), 85, 86, "overheat: left_knee_joint is at 86 C"),
        ("g1", "motor_state", "temperature", (3, 1), 120, 121, "overheat: left_knee_joint is at 121 C"),
        ("g1", "motor_state", "temperature", (18, 0), 85, 86, "motor_warning: left_elbow_joint is at 86 C"),
    ],
)
def test_faults_begin_at_their_limits(robot, part, field, index, fine, bad, words):
    codec, found = Codec(MODELS[robot]), []
    for value in (fine, bad):
        codec.decode(packet(robot, lambda message, x=value: message[part][field].__setitem__(index, x)))
        found.append([f"{fault}: {detail}" for fault, detail in codec.faults().items()])
    assert found == [[], [words]]


@pytest.mark.parametrize("modifier", [0, 1, 4, 5, 12, 13, 14, 15])  # R1, L1, R2, L2 and the arrows
def test_a_chord_asks_for_nothing_but_the_emergency_stop(modifier):
    def signals(*bits):
        return pad.read(struct.pack("<HH", 0, sum(1 << b for b in bits)) + bytes(36)).signals

    pad = remote.Remote()
    for button in (10, 2, 8):  # X, start and A
        # Nor does the button count when the modifier is let go first.
        assert signals() + signals(modifier) + signals(modifier, button) + signals(button) == ()
    assert signals(modifier, 9) == signals(modifier, 3) == (Signal.EMERGENCY,)
    assert signals(10) == (Signal.STOP,)


def test_the_remote():
    def pressed(bits, lx=0.0, rx=0.0, ly=0.0):
        return pad.read(struct.pack("<HHfffff", 0, sum(1 << b for b in bits), lx, rx, 0.7, 0, ly) + bytes(16))

    pad = remote.Remote()
    assert not pressed([2, 8]).signals  # down from the start
    assert pressed([], lx=0.5, rx=0.03, ly=1.0).command == {"vx": 1, "vy": -0.5, "yaw_rate": 0}
    assert [pressed(bits).signals for bits in ([2], [2], [8], [10], [5, 9], [3])] == [
        (Signal.STAND,),
        (),
        (Signal.RUN,),
        (Signal.STOP,),
        (Signal.EMERGENCY,),
        (Signal.EMERGENCY,),
    ]
    assert pressed([], ly=np.nan).command is None
