"""Words for the user to paste into a command line."""

import shlex
import sys


def quoted(word: str) -> str:
    if sys.platform == "win32" and shlex.quote(word) != word:  # cmd.exe knows no single quotes
        return '"' + word.replace('"', '""') + '"'
    return shlex.quote(word)
