"""Taking over Ctrl-C and its like for a while."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def handling(handler: Any, *numbers: signal.Signals) -> Iterator[None]:
    """Does nothing outside the main thread, since no other may handle signals."""
    main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
