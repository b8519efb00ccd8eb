"""What happens once a GPU has given a wrong result: the process no longer uses it."""

from contextlib import nullcontext, suppress


class WrongResult(RuntimeError):
    """A GPU's result failed a check on the host."""


FAULTS: dict[str, str] = {}  # by the backend's name: the message of its WrongResult

# A fit runs in each of these contexts until it returns. If the first attempt finds a fault, then in
# the second `backend="auto"` warns and chooses the CPU, and any other choice of that GPU raises.
ATTEMPTS = suppress(WrongResult), nullcontext()
