"""What the command must do on Windows to behave as it does elsewhere."""

import errno
import io
import os
import stat
import sys


def arguments() -> list[str]:
    """No shell there expands `~`.

    Click would, but also wildcards and variables in every word: in a column's name, or in the
    `?` of --na-values. And it would take part-10 before part-2.
    """
    return [
        os.path.expanduser(word) if word.startswith(("~/", "~\\")) else word
        for word in sys.argv[1:]
    ]


def write_utf8() -> None:
    """A pipe or a file gets the system's code page by default, which lacks most letters."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper) and "PYTHONIOENCODING" not in os.environ:
            stream.reconfigure(encoding="utf-8", errors=stream.errors)


def exit_if_pipe_closed(error: OSError) -> None:
    """Exits in silence, as after `| more`. The C runtime reports that as EINVAL, not EPIPE."""
    if error.errno == errno.EINVAL and not error.filename and stat.S_ISFIFO(os.fstat(1).st_mode):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush would fail too
        sys.exit(1)
