"""The free memory of a device. Unlike psutil, this heeds a container's limit."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import torch


def free_bytes(device: torch.device, root: Path = Path("/")) -> float:
    """Return how many more bytes this process can allocate, or infinity if the system does not tell."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if kilobytes := _number(root / "proc/meminfo", "MemAvailable:"):
        return min([1024 * kilobytes, *_cgroup_room(root)])
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf


def _cgroup_room(root: Path) -> Iterator[int]:
    """Yield the bytes left under each limit on this process's cgroup (v2 or v1) and its parents."""
    versions = [
        ("", "", "memory.max", "memory.current", "inactive_file "),
        ("memory", "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file "),
    ]
    groups = _text(root / "proc/self/cgroup")
    for controller, mount, limit_file, usage_file, cache_label in versions:
        for group in map(Path, re.findall(rf"^\d+:{controller}:/(.*)$", groups, re.MULTILINE)):
            for level in (group, *group.parents):
                folder = root / "sys/fs/cgroup" / mount / level
                if limit := _number(folder / limit_file):
                    # Idle file cache counts as used, but is dropped on demand.
                    used = _number(folder / usage_file) - _number(folder / "memory.stat", cache_label)
                    yield max(0, limit - used)


def _number(path: Path, label: str = "") -> int:
    """The number that follows `label` at the start of a line, or 0."""
    found = re.search(rf"^{label}\s*(\d+)", _text(path), re.MULTILINE)
    return int(found[1]) if found else 0


def _text(path: Path) -> str:
    try:
        return path.read_text("utf-8")
    except OSError:
        return ""


def keep_freed_memory() -> None:
    """Have glibc keep the temporaries of one gradient step for the next, which else faults them in anew.

    Once it has freed a block of up to 32 MB, it leaves twice as much on its heap (see `man mallopt`).
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)
