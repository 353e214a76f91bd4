"""Asking a camera or a tracker over HTTP."""

import http.client
import urllib.request

from footwork.errors import UserError

TIMEOUT_S = 30.0
"""Only so that a thread ends. The loop notices long before that nothing has come."""
MAX_BYTES = 32 << 20


def fetch(url: str) -> bytes:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # these are next to the robot
    try:
        with direct.open(url, timeout=TIMEOUT_S) as response:
            data: bytes = response.read(MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise UserError(f"{shown(url)} does not answer ({reason}); check it, and its address") from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{shown(url)} sends over {MAX_BYTES >> 20} MB at once; check its address")
    return data


def shown(source: int | str) -> str:
    """Without any password, since messages go into the log."""
    scheme, mark, rest = str(source).partition("://")
    return scheme + mark + rest.rpartition("@")[2].partition("?")[0]
