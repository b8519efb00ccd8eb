"""The one way to launch a kernel. CuPy checks no argument, so each is held to the signature."""

import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np

Definition = int | bool | np.dtype[Any]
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
_raising_limit = threading.Lock()  # another thread must not lower what this one has raised

_PACKAGE = Path(__file__).parents[3]
# A wheel has the kernels inside the package, and a checkout beside it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


class LaunchConfig(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int = 0


class Parameter(NamedTuple):
    type_name: str
    is_pointer: bool


@dataclass(frozen=True)
class Variant:
    """A kernel file, with the types and constants that it leaves open."""

    file: str
    definitions: tuple[tuple[str, Definition], ...]

    @classmethod
    def of(cls, file: str, **definitions: Definition) -> "Variant":
        return cls(file, tuple(definitions.items()))

    @property
    def options(self) -> tuple[str, ...]:
        """CuPy adds its own -arch after these, and NVRTC goes by the first."""
        return "--std=c++17", *(["-arch=sm_90a"] if dict(self.definitions).get("WGMMA") else [])

    def source(self) -> str:
        """With its headers inlined, since CuPy's disk cache would not see them change."""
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
            else f"constexpr int {name} = {int(value)};"
            for name, value in self.definitions
        ]
        return "\n".join([inline("types.cuh"), *lines, inline(self.file)])


def signatures(source: str) -> dict[str, dict[str, Parameter]]:
    pattern = r'extern "C" __global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\((.*?)\)'
    return {name: _declared(text, ",") for name, text in re.findall(pattern, source, re.S)}


def _structs(source: str) -> dict[str, dict[str, Parameter]]:
    """The members of the structs that kernels take."""
    taken = {each.type_name for kernel in signatures(source).values() for each in kernel.values()}
    bodies = re.findall(r"^struct (\w+) {(.*?)^};", source, re.S | re.M)
    return {name: _declared(body, ";") for name, body in bodies if name in taken}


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
        self._device = device
        self._types = _TYPES | {n: v for n, v in variant.definitions if isinstance(v, np.dtype)}
        self._parameters = signatures(source) | _structs(source)
        self._layouts: dict[str, np.dtype[Any]] = {}
        self._kernels: dict[str, Any] = {}
        self._module = cupy.RawModule(code=source, options=variant.options)

    def compile(self) -> None:
        self._module.compile()

    def bind(self, kernel: str, config: LaunchConfig, /, **arguments: Any) -> Launch:
        """A checked launch that can be repeated. A struct is given as a mapping."""
        values = self._checked(kernel, arguments, in_struct=False)
        if kernel not in self._kernels:
            self._kernels[kernel] = self._module.get_function(kernel)
        function = self._kernels[kernel]
        shared = config.shared_bytes
        if shared > _DEFAULT_SHARED_BYTES:
            with _raising_limit:
                if shared > function.max_dynamic_shared_size_bytes:
                    function.max_dynamic_shared_size_bytes = shared

        # A struct holds bare addresses, so the launch has to keep their arrays alive.
        def launch(_alive: Any = arguments) -> None:
            function((config.blocks,), (config.threads,), values, shared_mem=shared)

        return launch

    def run(self, kernel: str, config: LaunchConfig, /, **arguments: Any) -> None:
        self.bind(kernel, config, **arguments)()

    def _checked(self, owner: str, given: Mapping[str, Any], in_struct: bool) -> tuple[Any, ...]:
        """A kernel's arguments or a struct's members, in order. A small fit is mostly this loop."""
        parameters = self._parameters[owner]
        values: list[Any] = []
        if given.keys() != parameters.keys():
            raise TypeError(f"{owner} takes {', '.join(parameters)}, not {', '.join(given)}")
        for name, (type_name, is_pointer) in parameters.items():
            value, dtype = given[name], self._types.get(type_name)
            if dtype is None:
                members = self._checked(type_name, value, in_struct=True)
                values.append(np.array([members], self._layout(type_name)))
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

    def _layout(self, struct: str) -> np.dtype[Any]:
        if struct not in self._layouts:
            fields = [
                (name, np.uintp if is_pointer else self._types[type_name])
                for name, (type_name, is_pointer) in self._parameters[struct].items()
            ]
            self._layouts[struct] = np.dtype(fields, align=True)
        return self._layouts[struct]
