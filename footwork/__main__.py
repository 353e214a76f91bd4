# ruff: noqa: PTH109, PTH120, PTH121

import os
import sys
from contextlib import suppress

# `python -m` puts the working folder first, where a stray signal.py in a downloaded run would replace the
# library's. So it goes last, before anything else is imported, even pathlib.
with suppress(OSError):
    if sys.path[0] == os.getcwd() and not os.path.samefile(os.path.dirname(__file__) + "/..", sys.path[0]):
        sys.path.append(sys.path.pop(0))

from footwork.cli import main

sys.exit(main())
