"""The progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpukm.methods.descent import Iteration

_QUIET_SECONDS = 2  # work that ends sooner needs no bar


class Bar:
    def __init__(self, max_iter: int, delay: float) -> None:
        from tqdm import tqdm

        layout = "gpukm: iteration {n} of at most {total} |{bar}| {elapsed}{postfix}"
        self._bar = tqdm(total=max_iter, delay=delay, miniters=0, leave=False, bar_format=layout)

    def show_iteration(self, step: Iteration) -> None:
        self._bar.total = max(self._bar.total, step.number)
        self._bar.set_postfix_str(f"shift {step.shift:.3g}", refresh=False)
        self._bar.n = step.number
        self._bar.last_print_n = min(self._bar.last_print_n, step.number)  # a new start counts anew
        self._bar.update(0)

    def show_pass(self, number: int, share: float) -> None:
        self._bar.set_postfix_str(f"pass {number}: {share:.0%}", refresh=False)
        self._bar.update(0)

    def close(self) -> None:
        self._bar.close()


@contextmanager
def progress_bar(progress: bool | None, max_iter: int) -> Iterator[Bar | None]:
    """By default there is one only where somebody is looking."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if progress is None else progress):
        yield None
        return
    bar = Bar(max_iter, 0 if progress else _QUIET_SECONDS)
    try:
        yield bar
    finally:
        bar.close()
