"""Runs a command under a time limit, and keeps its output in a file."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

_SECONDS_TO_STOP = 10


class Report:
    """The screen and a file. Nothing is held back, so a run that is killed loses no result."""

    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path

    def write(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        sys.stdout.buffer.write(data)
        sys.stdout.flush()

    def print(self, *lines):
        self.write("".join(f"{line}\n" for line in lines).encode())


def exit_code_of(command, seconds, report, **options):
    """None if it was cut off. `options` are Popen's. No process that it started outlives it."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, process_group=0, **pipes, **options) as process:

        def copy_output():
            while chunk := process.stdout.read1():
                report.write(chunk)

        copier = threading.Thread(target=copy_output)
        copier.start()
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)  # on which pytest prints the failures so far
            with suppress(subprocess.TimeoutExpired):
                process.wait(_SECONDS_TO_STOP)
            return None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            copier.join()
