"""A fit's journal on disk, from which the same call goes on to the same bits."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gpukm.methods.descent import Descent
from gpukm.storage import archive

VERSION = 1
_WORK_PER_WRITE = 20  # times as long as a write takes


class Checkpoint:
    """`settings` are what decides the result. A seed of None takes the stored one."""

    def __init__(self, path: Path, settings: Mapping[str, Any], fresh_seed: int) -> None:
        self._path = path
        self._settings = dict(settings)
        self._fingerprint: str | None = None
        self._entries: list[Descent] = []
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
                descent = Descent(
                    arrays[f"{index}.centers"],
                    archive.history_from_json(entry["history"]),
                    entry["converged"],
                    entry["finished"],
                    entry["unfilled"],
                    {name: arrays[f"{index}.{name}"] for name in entry["memory"]},
                )
                self._entries.append(descent)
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

    def next_entry(self) -> Descent | None:
        self._current += 1
        return self._entries[self._current] if self._current < len(self._entries) else None

    def record(self, descent: Descent) -> None:
        self._entries[self._current : self._current + 1] = [descent]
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
        for index, descent in enumerate(self._entries):
            entries.append(
                {
                    "history": archive.history_to_json(descent.history),
                    "converged": bool(descent.converged),
                    "finished": bool(descent.finished),
                    "unfilled": descent.unfilled,
                    "memory": list(descent.memory),
                }
            )
            for name, array in {"centers": descent.centers, **descent.memory}.items():
                arrays[f"{index}.{name}"] = array
        header = {"settings": self._settings, "data": self._fingerprint, "entries": entries}
        archive.write(self._path, "checkpoint", VERSION, header, arrays)
        self._unwritten = False
        self._next_write = started + _WORK_PER_WRITE * (time.monotonic() - started)
