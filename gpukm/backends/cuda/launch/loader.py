"""Compiles and launches kernels. Every launch goes through this module.

CuPy passes arguments to a kernel unchecked, so a wrong type would silently corrupt memory. This
module parses each kernel's signature from its source, and checks every argument against it.
"""

import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

Definition = int | bool | np.dtype[Any] | str  # a string names a struct
Launch = Callable[[], None]

_TYPES: dict[str, np.dtype[Any]] = {
    "i8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
    "u32": np.dtype(np.uint32),
    "u64": np.dtype(np.uint64),
    "int": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "Half": np.dtype(np.float16),
    "float": np.dtype(np.float32),
    "double": np.dtype(np.float64),
}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_DEFAULT_SHARED_BYTES = 48 << 10
_raising_limit = threading.Lock()  # so that no thread lowers a limit that another has raised
_recorded: "ContextVar[list[KernelLaunch] | None]" = ContextVar("recorded", default=None)
_KERNEL = re.compile(
    r'(extern "C" __global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?)(\w+)\((.*?)\) {', re.S
)

_PACKAGE = Path(__file__).parents[3]
# A wheel has the kernels inside the package, and a checkout beside it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


class LaunchConfig(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int = 0
    # Whether a larger grid gives the same result, so that merging.py may enlarge this one.
    more_will_do: bool = False


class Parameter(NamedTuple):
    type_name: str
    is_pointer: bool


@dataclass(frozen=True)
class Variant:
    """A file, by its path under kernels/, with values for its compile-time parameters."""

    file: str
    definitions: tuple[tuple[str, Definition], ...]
    batched: bool = False  # each kernel reads its arguments from a table; see merging.py

    @classmethod
    def of(cls, file: str, **definitions: Definition) -> "Variant":
        return cls(file, tuple(definitions.items()))

    @property
    def options(self) -> tuple[str, ...]:
        """NVRTC's options. CuPy appends its own -arch, but NVRTC uses the first that it sees."""
        return "--std=c++17", *["-arch=sm_90a"] * self.uses_wgmma

    @property
    def uses_wgmma(self) -> bool:
        return bool(dict(self.definitions).get("WGMMA"))

    def source(self) -> str:
        """The complete source. Headers are inlined, or CuPy's disk cache would miss their edits."""
        seen: set[str] = set()

        def inline(file: str) -> str:
            if file in seen:
                return ""
            seen.add(file)
            text = (KERNELS / file).read_text(encoding="utf-8")
            return re.sub(r'^#include "(.+)"$', lambda match: inline(match[1]), text, flags=re.M)

        lines = [
            f"using {name} = {_TYPE_NAMES[value]};"
            if isinstance(value, np.dtype)
            else f"using {name} = struct {value};"
            if isinstance(value, str)
            else f"constexpr int {name} = {int(value)};"
            for name, value in self.definitions
        ]
        source = "\n".join([inline("common/types.cuh"), *lines, inline(self.file)])
        return _KERNEL.sub(_with_table, source) if self.batched else source


def _with_table(kernel: re.Match[str]) -> str:
    """Rewrites a kernel's header to read its arguments from row `blockIdx.y` of a table."""
    opening, name, parameters = kernel.groups()
    own = (f"const auto& {each} = table[blockIdx.y].{each};" for each in _declared(parameters, ","))
    return (
        f"struct {name}_arguments {{ {parameters.replace(',', ';')}; }};\n"
        f"{opening}{name}(const {name}_arguments* __restrict__ table) {{ {' '.join(own)}"
    )


def signatures(source: str) -> dict[str, dict[str, Parameter]]:
    """The parameters of each kernel in the source, by name."""
    return {name: _declared(text, ",") for _, name, text in _KERNEL.findall(source)}


def _declared(text: str, separator: str) -> dict[str, Parameter]:
    parameters = {}
    for declaration in re.sub(r"//.*|\bconst\b|__restrict__", "", text).split(separator):
        if declaration.strip():
            type_name, name = declaration.replace("*", " ").split()
            parameters[name] = Parameter(type_name, "*" in declaration)
    return parameters


@cache
def load(variant: Variant, device: int) -> "Module":
    return Module(variant, device)


class Module:
    def __init__(self, variant: Variant, device: int) -> None:
        source = variant.source()
        self.variant, self._device = variant, device
        self._types = _TYPES | {n: v for n, v in variant.definitions if isinstance(v, np.dtype)}
        self._parameters = {} if variant.batched else signatures(source)
        self._structs = dict(re.findall(r"^struct (\w+) {(.*?)^};", source, re.S | re.M))
        self._structs |= {n: self._structs[v] for n, v in variant.definitions if isinstance(v, str)}
        self._layouts: dict[str, np.dtype[Any]] = {}
        self._kernels: dict[str, Any] = {}
        self._module = cupy.RawModule(code=source, options=variant.options)

    def compile(self) -> None:
        self._module.compile()

    def bind(self, kernel: str, config: LaunchConfig, /, **arguments: Any) -> Launch:
        """Checks the arguments, and returns a function that launches the kernel with them.

        Pass a struct as a mapping of its members, and a null pointer as None.
        """
        return KernelLaunch(self, kernel, config, arguments)

    @property
    def batched(self) -> "Module":
        return load(replace(self.variant, batched=True), self._device)

    def function(self, kernel: str, config: LaunchConfig) -> Any:
        """CuPy's kernel, with its limit on dynamic shared memory raised to suit `config`."""
        if kernel not in self._kernels:
            self._kernels[kernel] = self._module.get_function(kernel)
        function = self._kernels[kernel]
        if config.shared_bytes > _DEFAULT_SHARED_BYTES:
            with _raising_limit:
                if config.shared_bytes > function.max_dynamic_shared_size_bytes:
                    function.max_dynamic_shared_size_bytes = config.shared_bytes
        return function

    def run(self, kernel: str, config: LaunchConfig, /, **arguments: Any) -> None:
        self.bind(kernel, config, **arguments)()

    def checked(self, owner: str, given: Mapping[str, Any], in_struct: bool) -> tuple[Any, ...]:
        """Checks and converts the arguments of the kernel, or members of the struct, named `owner`.

        Returns them in order. Most of a small fit's time is spent in this loop.
        """
        parameters = self._members(owner)
        values: list[Any] = []
        if given.keys() != parameters.keys():
            raise TypeError(f"{owner} takes {', '.join(parameters)}, not {', '.join(given)}")
        for name, (type_name, is_pointer) in parameters.items():
            value, dtype = given[name], self._types.get(type_name)
            if dtype is None:
                members = self.checked(type_name, value, in_struct=True)
                values.append(members if in_struct else np.array([members], self.layout(type_name)))
            elif not is_pointer:
                if not isinstance(value, float if dtype.kind == "f" else (int, np.integer)):
                    raise TypeError(
                        f"{owner}.{name} takes a {dtype} scalar, not {type(value).__name__}"
                    )
                values.append(
                    dtype.type(value if dtype.kind == "f" else int(value))
                )  # overflow raises
            elif value is None:
                values.append(0 if in_struct else None)
            elif not isinstance(value, cupy.ndarray) or value.device.id != self._device:
                raise TypeError(f"{owner}.{name} takes an array on cuda:{self._device}")
            elif value.dtype != dtype:
                raise TypeError(f"{owner}.{name} takes {dtype}, not {value.dtype}")
            elif not value.flags.c_contiguous:
                raise TypeError(f"{owner}.{name} takes a C-contiguous array")
            else:
                values.append(value.data.ptr if in_struct else value)
        return tuple(values)

    def layout(self, struct: str) -> np.dtype[Any]:
        """The C layout of a struct, or of a kernel's parameters packed into one, as a dtype."""
        if struct not in self._layouts:
            fields = [
                (name, np.uintp if is_pointer else self._type_of(type_name))
                for name, (type_name, is_pointer) in self._members(struct).items()
            ]
            self._layouts[struct] = np.dtype(fields, align=True)
        return self._layouts[struct]

    def _members(self, owner: str) -> dict[str, Parameter]:
        if owner not in self._parameters:
            self._parameters[owner] = _declared(self._structs[owner], ";")
        return self._parameters[owner]

    def _type_of(self, name: str) -> np.dtype[Any]:
        return self._types[name] if name in self._types else self.layout(name)


class KernelLaunch:
    """A kernel with its checked arguments."""

    def __init__(
        self, module: Module, kernel: str, config: LaunchConfig, arguments: Mapping[str, Any]
    ) -> None:
        self.module, self.kernel, self.config = module, kernel, config
        self._arguments = arguments  # keeps alive the arrays that a struct only points to
        self._values = module.checked(kernel, arguments, in_struct=False)
        self._function = module.function(kernel, config)

    def __call__(self) -> None:
        if (recorded := _recorded.get()) is not None:
            recorded.append(self)
            return
        blocks, threads, shared, _ = self.config
        self._function((blocks,), (threads,), self._values, shared_mem=shared)

    @cached_property
    def packed(self) -> bytes:
        """Its arguments as a row of a batched kernel's table."""
        values = self.module.checked(self.kernel, self._arguments, in_struct=True)
        return np.array([values], self.module.layout(self.kernel)).tobytes()


@contextmanager
def recording() -> Iterator[list[KernelLaunch]]:
    """Within this context, the thread's launches are appended to the list instead of run."""
    launches: list[KernelLaunch] = []
    token = _recorded.set(launches)
    try:
        yield launches
    finally:
        _recorded.reset(token)
