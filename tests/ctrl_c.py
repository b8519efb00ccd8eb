"""A real Ctrl-C for a child process."""

import signal
import subprocess
import sys

# On Windows it reaches all who share a console, so the child needs its own: `creationflags`.
OWN_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)
_PRESS_IN_CONSOLE = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def press(process):
    if sys.platform == "win32":
        subprocess.run([sys.executable, "-Sc", _PRESS_IN_CONSOLE, str(process.pid)], check=True)
    else:
        process.send_signal(signal.SIGINT)
