from tests.feetech.conftest import make_wire, wire  # noqa: F401
