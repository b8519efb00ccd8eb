"""The progress bar."""

import sys

from gpukm.run.state import Iteration

_QUIET_SECONDS = 2  # work that ends sooner needs no bar


class Bar:
    def __init__(self, max_iter: int | None, delay: float) -> None:
        from tqdm import tqdm

        iterations = "iteration {n} of at most {total} |{bar}| " if max_iter else ""
        layout = "gpukm: " + iterations + "{elapsed}{postfix}"
        self._bar = tqdm(total=max_iter, delay=delay, miniters=0, leave=False, bar_format=layout)

    def show_iteration(self, step: Iteration) -> None:
        self._bar.total = max(self._bar.total or 0, step.number)
        self._bar.set_postfix_str(f"shift {step.shift:.3g}", refresh=False)
        self._bar.n = step.number
        self._bar.last_print_n = min(self._bar.last_print_n, step.number)  # a new start counts anew
        self._bar.update(0)

    def show_pass(self, number: int, share: float) -> None:
        self._bar.set_postfix_str(f"pass {number}: {share:.0%}", refresh=False)
        self._bar.update(0)

    def close(self) -> None:
        self._bar.close()


def open_bar(progress: bool | None, max_iter: int | None) -> Bar | None:
    """By default there is one only on a terminal or in a notebook."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if progress is None else progress):
        return None
    return Bar(max_iter, 0 if progress else _QUIET_SECONDS)
