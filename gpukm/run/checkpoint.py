"""A fit's progress on disk, from which the same call goes on to the same bits."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpukm.data import archive
from gpukm.run.state import FitState, history_from_json, history_to_json

VERSION = 1
_WORK_PER_WRITE = 20  # the time between two writes, over the time that one takes


class Checkpoint:
    """A list of entries, one for each start or loop in the order in which the fit begins them.

    `settings` are what decides the result. If their `random_state` is None, it becomes the stored
    one, or for a new checkpoint `fresh_seed`. docs/formats.md describes the file.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any], fresh_seed: int) -> None:
        self._path = path
        self._settings = dict(settings)
        self._fingerprint: str | None = None
        self._entries: list[FitState] = []
        self._current = -1
        self._unwritten = False
        self._next_write = 0.0
        if path.exists():
            self._resume()
        elif not path.parent.is_dir():
            raise FileNotFoundError(f"the folder of the checkpoint {path} does not exist")
        if self._settings["random_state"] is None:
            self._settings["random_state"] = fresh_seed

    @property
    def seed(self) -> int:
        return int(self._settings["random_state"])

    def _resume(self) -> None:
        with archive.read(self._path, "checkpoint", VERSION) as (header, arrays):
            stored, self._fingerprint = dict(header["settings"]), header["data"]
            for index, entry in enumerate(header["entries"]):
                state = FitState(
                    arrays[f"{index}.centers"],
                    history_from_json(entry["history"]),
                    entry["converged"],
                    entry["finished"],
                    entry["unfilled"],
                    {name: arrays[f"{index}.{name}"] for name in entry["memory"]},
                )
                self._entries.append(state)
        if self._settings["random_state"] is None:
            self._settings["random_state"] = stored.get("random_state")
        for name, value in self._settings.items():
            if stored.get(name) != value:
                raise self._refusal(
                    f"other settings ({name} was {stored.get(name)!r}, and is {value!r})"
                )

    def _refusal(self, what: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self._path} is of {what}: remove it, or choose another path"
        )

    def check_data(self, fingerprint: str) -> None:
        if self._fingerprint is None:
            self._fingerprint = fingerprint
            self._write()
        elif self._fingerprint != fingerprint:
            raise self._refusal("other data or weights")

    def next_entry(self) -> FitState | None:
        """Moves on to the next entry, and returns what an earlier run stored in it."""
        self._current += 1
        return self._entries[self._current] if self._current < len(self._entries) else None

    def record(self, state: FitState) -> None:
        """Replaces the current entry. The file is written only if that is due."""
        self._entries[self._current : self._current + 1] = [state]
        self._unwritten = True
        if time.monotonic() >= self._next_write:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            try:
                self._write()
            except OSError:
                self._unwritten = False  # another try would only hide this error
                raise

    def _write(self) -> None:
        started, entries, arrays = time.monotonic(), [], {}
        for index, state in enumerate(self._entries):
            entries.append(
                {
                    "history": history_to_json(state.history),
                    "converged": bool(state.converged),
                    "finished": bool(state.finished),
                    "unfilled": state.n_empty,
                    "memory": list(state.arrays),
                }
            )
            for name, array in {"centers": state.centers, **state.arrays}.items():
                arrays[f"{index}.{name}"] = array
        header = {"settings": self._settings, "data": self._fingerprint, "entries": entries}
        archive.write(self._path, "checkpoint", VERSION, header, arrays)
        self._unwritten = False
        self._next_write = started + _WORK_PER_WRITE * (time.monotonic() - started)
