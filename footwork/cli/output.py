"""What a command prints on standard output."""

import json
from collections.abc import Mapping
from typing import Any

from footwork.cli.flags import Options


def report(options: Options, values: Mapping[str, Any], text: str) -> None:
    print(json.dumps(values, indent=2, default=str) if options.as_json else text)
