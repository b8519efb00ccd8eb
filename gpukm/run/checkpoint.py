"""A fit's progress on disk. Repeating the call resumes it, and gives the same result."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gpukm import checks
from gpukm.data.dataset import Dataset
from gpukm.data.sample import SampleIndices, dense_rows
from gpukm.data.stats import DataStats
from gpukm.io import archive
from gpukm.migrations.checkpoints import upgraded, with_all_limbs
from gpukm.run import entries
from gpukm.run.state import FitState

VERSION = 2
_WORK_PER_WRITE = 20  # time between two writes / time that one write takes


class Checkpoint:
    """A list of entries, one for each start or loop in the order in which the fit begins them.

    `settings` are what decides the result. If their `random_state` is None, it becomes the stored
    one, or for a new checkpoint `fresh_seed`. docs/formats.md describes the file.
    """

    def __init__(self, path: Path, settings: Mapping[str, Any], fresh_seed: int) -> None:
        self._path = path
        self._settings = dict(settings)
        self._fingerprint: str | None = None
        self._given_fingerprint: str | None = None  # of X before it was normalised
        self.inherited: dict[str, Any] = {}  # those of `_defaults` that this call omits
        self._defaults: dict[str, Any] = {}  # of the call that began the fit, where not None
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
        self._as_opened = None if self._fingerprint is None else list(self._entries)

    @property
    def seed(self) -> int:
        return int(self._settings["random_state"])

    def _resume(self) -> None:
        with archive.read(self._path, "checkpoint", VERSION) as (header, arrays):
            header = upgraded(header)
            stored, self._fingerprint = dict(header["settings"]), header["data"]
            self._given_fingerprint, self._defaults = header["given"], header["defaults"]
            checks.whole_number("its random_state", stored["random_state"], least=0)
            if not isinstance(self._fingerprint, str):
                raise ValueError("it does not say which data it is of")
            self._entries = [
                entries.from_file(index, entry, arrays)
                for index, entry in enumerate(header["entries"])
            ]
        if self._settings["random_state"] is None:
            self._settings["random_state"] = stored["random_state"]
        omitted = {name for name, value in self._settings.items() if value is None}
        self.inherited = {name: stored[name] for name in omitted & self._defaults.keys()}
        self._settings |= self.inherited
        for name, value in self._settings.items():
            if stored.get(name) != value:
                raise self._refusal(
                    f"other settings ({name} was {stored.get(name)!r}, and is {value!r})"
                )

    def _refusal(self, what: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self._path} is of {what}: remove it, or choose another path"
        )

    def check_rows(self, data: Dataset, normalized: bool) -> None:
        """Refuses a checkpoint of other data, as far as that shows before the fit's first pass.

        If the fit will see only `normalized` rows, the original ones are hashed here, in one pass.
        """
        if normalized:
            fingerprint = data.stats(fingerprint=True).fingerprint
            if self._given_fingerprint not in (None, fingerprint):
                raise self._refusal("other data or weights")
            self._given_fingerprint = fingerprint
        for state in self._entries:
            if state.history and state.centers.dtype != data.center_dtype:
                raise self._refusal(f"other data, as its centres are {state.centers.dtype}")
            if "medoids" in state.arrays and not _are_rows(state, data):
                raise self._refusal("other data, as its medoids are not these rows")

    def check_data(self, stats: DataStats) -> None:
        if self._fingerprint is None:
            self._fingerprint = stats.fingerprint
            self._write()
        elif self._fingerprint != stats.fingerprint:
            raise self._refusal("other data or weights")
        for index, state in enumerate(self._entries):
            if (sums := state.arrays.get("sums")) is None:
                continue
            shape = stats.sum_format.shape(*state.centers.shape)
            sums = with_all_limbs(sums, shape)
            if sums.shape != shape or sums.dtype != np.int64:
                raise self._refusal(f"another fit, as its sums are not int64 of shape {shape}")
            self._entries[index] = replace(state, arrays={**state.arrays, "sums": sums})

    def next_entry(
        self,
        shape: tuple[int, ...] | None,
        start: FitState | None = None,
        check: Callable[[FitState], object] | None = None,
    ) -> FitState | None:
        """Moves on to the next entry, and returns what an earlier run stored in it.

        Its centres must have this `shape`, and a loop's entry must be a later state of `start`.
        """
        self._current += 1
        if self._current >= len(self._entries):
            return None
        state = self._entries[self._current]
        if shape not in (None, state.centers.shape):
            raise self._refusal(
                f"another fit, as its centres have shape {state.centers.shape}, and not {shape}"
            )
        if start and not entries.follows(state, start):
            raise self._refusal(f"another fit, as entry {self._current} does not follow its start")
        try:
            if check:
                check(state)
        except ValueError as error:
            raise self._refusal(f"another fit, as {error}") from None
        return state

    def record(self, state: FitState) -> None:
        """Replaces the current entry, and writes the file unless the last write was too recent."""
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

    def roll_back(self) -> None:
        """Puts the file back as it was opened, or removes it if this fit began it."""
        self._unwritten = False
        if self._as_opened is None:
            self._path.unlink(missing_ok=True)
        else:
            self._entries = list(self._as_opened)
            self._write()

    def _write(self) -> None:
        started, described, arrays = time.monotonic(), [], {}
        for index, state in enumerate(self._entries):
            entry, own = entries.to_file(index, state)
            described.append(entry)
            arrays.update(own)
        header = {
            "settings": self._settings,
            "defaults": self._defaults,
            "data": self._fingerprint,
            "given": self._given_fingerprint,
            "entries": described,
        }
        archive.write(self._path, "checkpoint", VERSION, header, arrays)
        self._unwritten = False
        self._next_write = started + _WORK_PER_WRITE * (time.monotonic() - started)


def _are_rows(state: FitState, data: Dataset) -> bool:
    """Whether the state's centres are the rows that its medoids name."""
    medoids = state.arrays["medoids"]
    if medoids.shape != state.centers.shape[:1] or medoids.dtype.kind != "i":
        return False
    if medoids.min() < 0 or medoids.max() >= data.shape[0]:
        return False
    positions, order = np.unique(medoids, return_inverse=True)
    rows = data.gather(SampleIndices(positions, None)).rows
    return np.array_equal(dense_rows(data.backend, rows, order), state.centers)
