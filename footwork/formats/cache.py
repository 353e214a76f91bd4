"""Where footwork keeps what it can make again."""

import os
from pathlib import Path

import platformdirs

FOLDER_VARIABLE = "FOOTWORK_CACHE"


def folder(kind: str) -> Path:
    return Path(os.environ.get(FOLDER_VARIABLE) or platformdirs.user_cache_dir("footwork")) / kind
