"""CuPy's raw kernels. Arguments are passed as CuPy passes them, and then checked as it does not."""

import numpy as np

from tests.emulator import arrays
from tests.emulator.compiler import KernelFault, Library
from tests.emulator.machine import SHARED_BYTES, check_device, current, machine, use_device


class CompileException(Exception):
    pass


class RawModule:
    def __init__(self, *, code=None, options=()):
        self._library = Library(code)

    def compile(self):
        use_device()  # the rest is done already

    def get_function(self, name):
        return RawKernel(self._library, name)


class RawKernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, library, name):
        self._library = library
        self._name = name
        self._device = use_device()  # CuPy keeps the limit above for each device apart
        self._sizes = library.parameter_sizes(name)

    def __call__(self, grid, block, args, *, shared_mem=0):
        check_device(self._name, self._device)
        (blocks, layers), (threads,) = (*grid, 1)[:2], block
        if not (
            0 < blocks < 2**31 and 0 < layers < 2**16 and 0 < threads <= 1024 and threads % 32 == 0
        ):
            raise KernelFault(f"{self._name}: invalid launch of {blocks} x {threads} threads")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= SHARED_BYTES:
            raise KernelFault(f"{self._name}: too much shared memory")
        parameters, addresses = [], []
        for argument in args:
            if argument is None or isinstance(argument, arrays.ndarray):
                argument = np.uint64(0 if argument is None else argument.data.ptr)
            elif not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
                raise TypeError(f"Unsupported type {type(argument)}")
            parameters.append(argument.tobytes())
            addresses += [
                word for word in _words(argument.item()) if isinstance(word, int) and word
            ]
        if [len(parameter) for parameter in parameters] != self._sizes:
            raise KernelFault(f"{self._name}: its parameters have the sizes {self._sizes}")

        def launch():
            for layer in range(layers):
                # Looked up now, so that memory freed since a capture counts as stray.
                starts = addresses + (_in_table(args[0], layer, layers) if len(grid) > 1 else [])
                given = [(start, array) for start in starts for array in arrays.at_address(start)]
                ranges = {(start, start + arrays.contents(array).nbytes) for start, array in given}
                seed = next(machine.clock)
                done = self._library.launch(
                    self._name, blocks, threads, shared_mem, parameters, ranges, seed, layer
                )
                machine.bytes_read[self._name] += done.bytes_read
                machine.bytes_written[self._name] += done.bytes_written
                machine.counts["bank_conflicts"] += done.bank_conflicts
            machine.launches[self._name] += 1

        if current.stream is None:
            launch()
        else:
            current.stream._capture(launch)


def _words(value):
    """The scalars of an argument, which may be a struct of structs."""
    return (
        [word for each in value for word in _words(each)] if isinstance(value, tuple) else [value]
    )


def _in_table(table, layer, layers):
    """The words of one layer's row of arguments. It may touch no other layer's arrays."""
    return arrays.contents(table).view(np.uint64).reshape(layers, -1)[layer].tolist()
