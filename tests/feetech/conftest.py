import pytest
import serial

from footwork.sim2real.drivers.feetech import servos
from tests.feetech.arms import Wire


@pytest.fixture
def make_wire(tmp_path, monkeypatch):
    def make(**settings):
        wire = Wire(tmp_path, **settings)
        monkeypatch.setattr(serial, "Serial", lambda *args, **options: wire)
        monkeypatch.setattr(servos, "_TRY_S", 0.0)
        return wire

    return make


@pytest.fixture
def wire(make_wire):
    return make_wire()
