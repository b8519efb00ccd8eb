"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from gpukm.run.state import Iteration

_QUIET_SECONDS = 2  # work that ends sooner needs no bar
_LEAST_SHARE = 0.002  # of a stage; its time says little about the rest until then


class Bar:
    def __init__(self, max_iter: int | None, delay: float) -> None:
        from tqdm import tqdm

        iterations = "iteration {n} of at most {total} |{bar}| " if max_iter else ""
        layout = "gpukm: " + iterations + "{elapsed}{postfix}"
        self._bar = tqdm(total=max_iter, delay=delay, miniters=0, leave=False, bar_format=layout)
        self._stage, self._began, self._first_share = "", 0.0, 0.0

    def show_iteration(self, step: Iteration) -> None:
        self._bar.total = max(self._bar.total or 0, step.number)
        self._bar.set_postfix_str(f"shift {step.shift:.3g}", refresh=False)
        self._bar.n = step.number
        self._bar.last_print_n = min(self._bar.last_print_n, step.number)  # a new start counts anew
        self._bar.update(0)

    def show_stage(self, stage: str, share: float) -> None:
        """Once a stage has lasted a while, it also shows the time that is left at its pace."""
        if stage != self._stage or share < self._first_share:
            self._stage, self._began, self._first_share = stage, monotonic(), share
        text, done = f"{stage}: {share:.0%}", share - self._first_share
        if (elapsed := monotonic() - self._began) > _QUIET_SECONDS and done > _LEAST_SHARE:
            text += f", {self._bar.format_interval(elapsed * (1 - share) / done)} left"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.update(0)

    def close(self) -> None:
        self._bar.close()


def open_bar(progress: bool | None, max_iter: int | None) -> Bar | None:
    return Bar(max_iter, 0 if progress else _QUIET_SECONDS) if _is_shown(progress) else None


@contextmanager
def counting(progress: bool | None, fits: int) -> Iterator[Callable[[], object]]:
    """A bar for a batch. The function that it gives counts one more fit as finished."""
    if not _is_shown(progress):
        yield lambda: None
        return
    from tqdm import tqdm

    layout = "gpukm: {n} of {total} fits |{bar}| {elapsed}"
    delay = 0 if progress else _QUIET_SECONDS
    with tqdm(total=fits, delay=delay, leave=False, bar_format=layout) as bar:
        yield bar.update


def _is_shown(progress: bool | None) -> bool:
    """By default there is a bar only on a terminal or in a notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched if progress is None else progress
