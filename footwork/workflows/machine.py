"""What a run takes from the process and the computer: a device, and signals."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from footwork.errors import UserError
from footwork.signals import handling


def find_device(name: str) -> torch.device:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise UserError(f"unknown device {name!r}; choose from: cpu, cuda, cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(f"there is no {name}, as torch finds {count} CUDA devices here; use --device cpu")
    return device


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and SIGTERM only set the event, so that the work can stop where its state is whole."""
    stop = threading.Event()
    with handling(lambda *_: stop.set(), signal.SIGINT, signal.SIGTERM):
        yield stop
