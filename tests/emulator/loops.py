"""Loop coverage: which `for` loops of the kernels has some thread gone round a second time?"""

import ctypes
import re

_MOST_LOOPS = 1024
_FOR = re.compile(r"\bfor \(([^;]*);([^;]*);((?:[^()]|\([^()]*\))*)\)")
# Out of the sight of the emulator's bounds checks, which would call the write stray.
_MARKS = f"""
extern "C" {{ bool second_trips[{_MOST_LOOPS}]; }}
__attribute__((no_sanitize_thread, noinline)) static void mark_trip(int loop) {{
    second_trips[loop] = true;
}}
"""


class LoopCoverage:
    """Writes a copy of the kernels in which each loop tests its condition again after its step."""

    def __init__(self, kernels, copy):
        self.loops = []  # as "file:line"
        for path in sorted(kernels.rglob("*.cu*")):
            file, text = path.relative_to(kernels), path.read_text()
            marked, count = _FOR.subn(lambda loop, file=file: self._marked(file, loop), text)
            assert count == len(re.findall(r"\bfor \(", text)), f"{file} has an odd loop"
            (copy / file).parent.mkdir(exist_ok=True)
            (copy / file).write_text(marked + _MARKS * (path.name == "types.cuh"))
        assert len(self.loops) <= _MOST_LOOPS

    def _marked(self, file, loop):
        line = loop.string.count("\n", 0, loop.start()) + 1
        self.loops.append(f"{file}:{line}")
        start, condition, step = loop.groups()
        mark = f"({condition}) ? mark_trip({len(self.loops) - 1}) : void()"
        return f"for ({start};{condition};{step}, {mark})"

    def never_repeated(self, libraries):
        marks = [(ctypes.c_bool * _MOST_LOOPS).in_dll(each, "second_trips") for each in libraries]
        return [name for i, name in enumerate(self.loops) if not any(each[i] for each in marks)]
