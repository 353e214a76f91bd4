import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from footwork.sim2real.drivers.feetech import registers as reg
from footwork.sim2real.drivers.feetech.bus import Instruction, Packet, Parser, sync_read, sync_write
from footwork.sim2real.emulator.so101.servo import Chain, Servo

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)
packets = st.builds(Packet, st.integers(0, 254), st.integers(0, 255), st.binary(max_size=40))


@pytest.mark.parametrize(
    ("packet", "wire"),
    [
        (Packet(1, Instruction.PING), "FF FF 01 02 01 FB"),
        (Packet(1, Instruction.READ, bytes([reg.POSITION.address, 2])), "FF FF 01 04 02 38 02 BE"),
        (Packet(1, 0, reg.POSITION.encode(2048)), "FF FF 01 04 00 00 08 F2"),
        (Packet(1, Instruction.WRITE, bytes([reg.TORQUE_ENABLE.address, 1])), "FF FF 01 04 03 28 01 CE"),
        (sync_read(reg.POSITION.address, 2, range(1, 7)), "FF FF FE 0A 82 38 02 01 02 03 04 05 06 26"),
        (
            sync_write(reg.GOAL_POSITION.address, {i: reg.GOAL_POSITION.encode(2048 // i) for i in (1, 2)}),
            "FF FF FE 0A 83 2A 02 01 00 08 02 00 04 39",
        ),
    ],
)
def test_bytes_are_those_of_feetechs_sdk(packet, wire):
    assert packet.encode() == bytes.fromhex(wire)
    assert Parser().feed(bytes.fromhex(wire)) == [packet]


def test_negative_numbers_are_a_sign_and_a_magnitude():
    assert reg.HOMING_OFFSET.encode(-100) == (0x0864).to_bytes(2, "little")
    assert reg.SPEED.decode(b"\x05\x80", reg.SPEED.address) == -5
    assert reg.LOAD.decode(b"\x05\x04", reg.LOAD.address) == -5
    with pytest.raises(OverflowError):
        reg.HOMING_OFFSET.encode(2048)


def test_an_emulated_servo_answers_with_the_same_bytes():
    servo = Servo(1, raw_at_zero=2048)
    servo.measure(0.0, 0.0, 0.0)
    (request,) = Parser().feed(bytes.fromhex("FF FF 01 04 02 38 02 BE"))
    assert [x.encode() for x in Chain([servo]).answer(request)] == [bytes.fromhex("FF FF 01 04 00 00 08 F2")]


def test_a_deferred_write_waits_for_its_cue():
    chain = Chain([servo := Servo(1, 0)])
    chain.answer(Packet(1, Instruction.DEFERRED_WRITE, bytes([reg.P_GAIN.address, 7])))
    assert servo[reg.P_GAIN] == 32
    assert chain.answer(Packet(0xFE, Instruction.RUN_DEFERRED)) == []
    assert servo[reg.P_GAIN] == 7


@seeded
@given(
    st.lists(packets, max_size=5),
    st.binary(max_size=20).map(lambda x: x.replace(b"\xff", b"")),
    st.integers(1, 9),
)
def test_packets_survive_noise_between_them_and_any_cuts(sent, noise, step):
    stream, parser = b"".join(noise + packet.encode() for packet in sent), Parser()
    assert [x for i in range(0, len(stream), step) for x in parser.feed(stream[i : i + step])] == sent


def test_no_flipped_bit_gives_another_packet_and_the_next_is_still_found():
    first, second = Packet(1, 0, b"\x00\x08"), Packet(2, 0, b"\x10\x04")
    for bit in range(8 * len(first.encode())):
        stream = bytearray(first.encode() + second.encode())
        stream[bit // 8] ^= 1 << bit % 8
        assert Parser(len(second.encode())).feed(bytes(stream)) == [second]


def test_garbage_moves_no_emulated_servo(wire):
    random, parser = np.random.default_rng(0), Parser()
    for _ in range(300):
        garbage = random.choice([0xFF, 0xFF, 0xFE, 1, 4, *random.integers(0, 256, 5)], 100).astype(np.uint8)
        for request in parser.feed(garbage.tobytes()):
            wire.arm.answer(request)
    wire.plant.advance(0.01)
    assert parser.skipped > 29_000 and wire.plant.powered_s is None


def test_no_well_formed_nonsense_crashes_the_emulator(wire):
    random = np.random.default_rng(1)
    for _ in range(1000):
        params = bytes([random.integers(100), random.integers(4)]) + random.bytes(random.integers(8))
        code = int(random.choice([*Instruction, 9]))
        request = Packet(int(random.choice([1, 2, 6, 0xFE])), code, params[random.integers(3) :])
        Parser().feed(wire.arm.answer(request))
        wire.plant.advance(0.001)
        wire.arm.measure()
    assert np.isfinite(wire.joint_pos).all()
