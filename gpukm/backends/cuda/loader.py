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

_TYPES: dict[str, np.dtype[Any]] = {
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
OPTIONS = ("--std=c++17",)

_PACKAGE = Path(__file__).parents[2]
# A wheel has the kernels inside the package, and a checkout beside it.
KERNELS = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"


class LaunchConfig(NamedTuple):
    blocks: int
    threads: int
    shared_bytes: int = 0


class Parameter(NamedTuple):
    name: str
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


def signatures(source: str) -> dict[str, list[Parameter]]:
    pattern = r'extern "C" __global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\((.*?)\)'
    return {name: _declared(text, ",") for name, text in re.findall(pattern, source, re.S)}


def _declared(text: str, separator: str) -> list[Parameter]:
    parameters = []
    for declaration in re.sub(r"//.*|\bconst\b|__restrict__", "", text).split(separator):
        if declaration.strip():
            type_name, name = declaration.replace("*", " ").split()
            parameters.append(Parameter(name, type_name, "*" in declaration))
    return parameters


@cache
def load(variant: Variant, device: int) -> "Module":
    return Module(variant, device)


class Module:
    def __init__(self, variant: Variant, device: int) -> None:
        self._source = variant.source()
        self._device = device
        self._types = _TYPES | {n: v for n, v in variant.definitions if isinstance(v, np.dtype)}
        self._signatures = signatures(self._source)
        self._structs: dict[str, tuple[list[Parameter], np.dtype[Any]]] = {}
        self._kernels: dict[str, Any] = {}
        self._module = cupy.RawModule(code=self._source, options=OPTIONS)

    def compile(self) -> None:
        self._module.compile()

    def bind(self, kernel: str, shape: LaunchConfig, /, **arguments: Any) -> Callable[[], None]:
        """A checked launch that can be repeated. A struct is given as a mapping."""
        parameters = self._signatures[kernel]
        _check_names(kernel, parameters, arguments)
        values = tuple(self._convert(kernel, p, arguments[p.name]) for p in parameters)
        if kernel not in self._kernels:
            self._kernels[kernel] = self._module.get_function(kernel)
        function = self._kernels[kernel]
        shared = shape.shared_bytes
        if shared > _DEFAULT_SHARED_BYTES:
            with _raising_limit:
                if shared > function.max_dynamic_shared_size_bytes:
                    function.max_dynamic_shared_size_bytes = shared

        # A struct holds bare addresses, so the launch has to keep their arrays alive.
        def launch(_alive: Any = arguments) -> None:
            function((shape.blocks,), (shape.threads,), values, shared_mem=shared)

        return launch

    def run(self, kernel: str, shape: LaunchConfig, /, **arguments: Any) -> None:
        self.bind(kernel, shape, **arguments)()

    def _convert(self, owner: str, parameter: Parameter, value: Any) -> Any:
        where = f"{owner}.{parameter.name}"
        if parameter.type_name not in self._types:
            return self._pack(where, parameter.type_name, value)
        dtype = self._types[parameter.type_name]
        if not parameter.is_pointer:
            if not isinstance(value, float if dtype.kind == "f" else int | np.integer):
                raise TypeError(f"{where} takes a {dtype} scalar, not {type(value).__name__}")
            return dtype.type(value if dtype.kind == "f" else int(value))  # overflow raises
        if value is None:
            return None
        if not isinstance(value, cupy.ndarray) or value.device.id != self._device:
            raise TypeError(f"{where} takes an array on cuda:{self._device}")
        if value.dtype != dtype:
            raise TypeError(f"{where} takes {dtype}, not {value.dtype}")
        if not value.flags.c_contiguous:
            raise TypeError(f"{where} takes a C-contiguous array")
        return value

    def _pack(self, where: str, struct: str, members: Mapping[str, Any]) -> Any:
        if struct not in self._structs:
            (body,) = re.findall(rf"^struct {struct} {{(.*?)^}};", self._source, re.S | re.M)
            fields = _declared(body, ";")
            layout = [
                (f.name, np.uintp if f.is_pointer else self._types[f.type_name]) for f in fields
            ]
            self._structs[struct] = fields, np.dtype(layout, align=True)
        fields, dtype = self._structs[struct]
        _check_names(where, fields, members)
        record = []
        for field in fields:
            value = self._convert(where, field, members[field.name])
            record.append(value if not field.is_pointer else 0 if value is None else value.data.ptr)
        return np.array([tuple(record)], dtype)


def _check_names(owner: str, parameters: list[Parameter], given: Mapping[str, Any]) -> None:
    names = [parameter.name for parameter in parameters]
    if given.keys() != set(names):
        raise TypeError(f"{owner} takes {', '.join(names)}, not {', '.join(given)}")
