"""`make gpu-check` and `make gpu-kit`, for a GPU machine with no network and little time."""

import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
KIT = ROOT / "gpu-kit"
BUILD = ROOT / "build" / "gpu-check"


def emulated():
    return getattr(sys.modules.get("cupy"), "__version__", None) == "emulated"
