"""HTTP requests to cameras and trackers."""

import http.client
import urllib.request
from typing import Any
from urllib.parse import urlsplit

from footwork.errors import UserError, without_secrets

TIMEOUT_S = 30.0
"""Only so that a thread ends. The loop notices long before that nothing has come."""
MAX_BYTES = 32 << 20


class _SameServer(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, request: urllib.request.Request, *answer: Any) -> Any:  # type: ignore[override]
        if urlsplit(answer[-1]).netloc != urlsplit(request.full_url).netloc:
            raise OSError(
                f"it redirects to {without_secrets(answer[-1])!r}, which the rig file does not name"
            )
        return super().redirect_request(request, *answer)


def fetch(url: str) -> bytes:
    """Get the body of an HTTP address, through no proxy and from no other server."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), _SameServer)
    try:
        with direct.open(url, timeout=TIMEOUT_S) as response:
            data: bytes = response.read(MAX_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", error)
        raise UserError(
            f"{without_secrets(url)} does not answer ({reason}); check it, and its address"
        ) from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{without_secrets(url)} sends over {MAX_BYTES >> 20} MB at once; check its address")
    return data
