"""python -m tests.emulator ARGUMENTS: Python with the emulator as its GPU, and as its children's.

The arguments are Python's own: a script, -m MODULE or -c CODE.
"""

import os
import sys

from tests.emulator import environment

if len(sys.argv) < 2:
    sys.exit(__doc__)
os.execve(sys.executable, [sys.executable, *sys.argv[1:]], os.environ | environment())
