"""With this folder on PYTHONPATH, a Python process starts with the emulator as its GPU."""

from tests.emulator import emulate_process

emulate_process()
