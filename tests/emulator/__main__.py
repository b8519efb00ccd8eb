"""python -m tests.emulator SCRIPT [ARGUMENTS]: runs a script with the emulator as its GPU."""

import runpy
import sys

from tests.emulator import emulated

if len(sys.argv) < 2:
    sys.exit(__doc__)
del sys.argv[0]
with emulated():
    runpy.run_path(sys.argv[0], run_name="__main__")
