import os
from pathlib import Path

import torch

# Set on import, so that subprocesses and fixtures of every scope share the compiled models.
os.environ.setdefault("FOOTWORK_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "footwork"))
torch.set_num_threads(1)
