"""What the compiler makes of the hot kernels. It needs NVRTC and nvdisasm, but no GPU."""

import re
import subprocess
import tempfile
from collections import Counter
from importlib.metadata import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.measure import head, row
from gpukm.backends.cuda.device import THREADS, WARP
from gpukm.backends.cuda.launch.limits import Limits, ceil_div, round_up
from gpukm.backends.cuda.launch.loader import Variant
from gpukm.backends.cuda.screens import planning, tensor
from gpukm.backends.cuda.screens.planning import FLOAT16, INT8, Tile
from gpukm.backends.cuda.screens.task import Reducer, Task

H100 = Limits(90, 132, 227 << 10)
_REGISTERS, _MOST_WARPS = 1 << 16, 64  # of one of its processors
_FLOAT32 = np.dtype(np.float32)


class Usage(NamedTuple):
    registers: int
    local_bytes: int  # stack and spills


class Compiled(NamedTuple):
    usages: dict[str, Usage]  # by kernel
    log: str
    cubin: bytes


class Instruction(NamedTuple):
    address: int
    name: str
    target: int | None  # of a branch


def compile_variant(variant: Variant, architecture: int) -> Compiled:
    """As CuPy would build it."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(variant.source(), variant.file, [], [])
    options = [*variant.options, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    try:
        nvrtc.compileProgram(program, [*options, "--device-as-default-execution-space"])
        # CuPy takes the last byte for a string's terminator.
        log, cubin = nvrtc.getProgramLog(program), nvrtc.getCUBIN(program) + b"\0"
    except nvrtc.NVRTCError as error:
        raise RuntimeError(nvrtc.getProgramLog(program)) from error
    finally:
        nvrtc.destroyProgram(program)
    pattern = (
        r"entry function '(\w+)'.*?(\d+) bytes stack frame, (\d+) bytes spill stores"
        r".*?Used (\d+) registers"
    )
    usages = {
        name: Usage(int(registers), int(stack) + int(spills))
        for name, stack, spills, registers in re.findall(pattern, log, re.S)
    }
    return Compiled(usages, log, cubin)


def disassemble(cubin: bytes, kernel: str) -> list[Instruction]:
    tool = next(file for file in files("nvidia-cuda-nvdisasm") or () if file.stem == "nvdisasm")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "cubin")).write_bytes(cubin)
        text = subprocess.check_output([tool.locate(), "-c", path], text=True)
    text = text.split(f"\n.text.{kernel}:")[1].split("\n.text.")[0]
    labels = {name: int(at, 16) for name, at in re.findall(r"(\.L\w+):(?=\n[^*]*\*(\w+))", text)}
    lines = re.findall(r"/\*(\w+)\*/\s+(?:@\S+ )?([\w.]+)(?:[^;]*`\((\.L\w+)\))?", text)
    return [Instruction(int(at, 16), name, labels.get(label)) for at, name, label in lines]


def _is_product(instruction: Instruction) -> bool:
    return "MMA" in instruction.name


def tile_loops(code: list[Instruction]) -> list[list[Instruction]]:
    """A screen's loops around its products, out to the one that reduces them."""
    loops = [
        [each for each in code if branch.target <= each.address <= branch.address]
        for branch in code
        if branch.target is not None and branch.target < branch.address
    ]
    is_product = _is_product if any(map(_is_product, code)) else lambda each: ".128" in each.name
    loops = sorted((loop for loop in loops if any(map(is_product, loop))), key=len)
    ranks = [any(each.name.startswith(("FMNMX", "FSETP")) for each in loop) for loop in loops]
    return loops[: ranks.index(True) + 1]


def instructions_a_score(tile: Tile, code: list[Instruction], d: int) -> tuple[float, float]:
    """Of a consumer thread, beside its products: once a tile, and in the loop over chunks."""
    loops = tile_loops(code)
    inner, chunk, whole = loops[0], loops[-2], loops[-1]
    products = sum(map(_is_product, inner))
    trips = 4 * tile.strips * (1 if tile.wgmma else tile.centers // 8) / products
    a_chunk = (len(inner) - products) * trips + len(chunk) - len(inner)
    scores = tile.strips * tile.centers // 2
    return (len(whole) - len(chunk)) / scores, a_chunk * tile.chunks(d) / scores


def tensor_variant(
    tile: Tile, reducer: Reducer = Reducer.LABEL, penalized: bool = False
) -> Variant:
    task = Task(reducer, {}, 0, penalized)
    return Variant.of("common/screen_tensor.cu", **tile.definitions, **task.definitions)


def simt_variant(
    rows: dict[str, Any], tile: int, reducer: Reducer = Reducer.LABEL, penalized: bool = False
) -> Variant:
    """`rows` has Value, Real, SPARSE, MANHATTAN and CHEBYSHEV."""
    own = {"Score": rows["Real"], "TILE_CENTERS": tile, "THREADS": planning.SIMT_THREADS}
    task = Task(reducer, {}, 0, penalized)
    return Variant.of("common/screen_simt.cu", **rows, **own, **task.definitions)


def kernels() -> None:
    print("For sm_90 and float32 rows. Nothing here is a timing.\n")
    head("Kernel", "Registers", "Spills", "Occupancy", "A score", "Commonest instructions")
    for d, k, factor, wgmma in [
        (128, 1024, FLOAT16, True),
        (768, 1024, FLOAT16, True),
        (768, 4096, INT8, True),
        (128, 1024, FLOAT16, False),
        (768, 4096, INT8, False),
    ]:
        tile = planning.choose_tile(H100, (10**6, d), k, factor, factor, wgmma)
        name = f"{'wgmma' if wgmma else 'mma.sync'}, {factor}, {tile.rows} × {tile.centers}"
        usage, code = _built(tensor_variant(tile), "screen_tensor")
        once, in_chunks = instructions_a_score(tile, code, d)
        _row(
            f"screen_tensor: {name}, d = {d}",
            usage,
            tensor.BLOCK_THREADS // WARP * (H100.shared_bytes // tile.shared_bytes),
            f"{once:.1f} + {in_chunks:.1f}",
            tile_loops(code)[-1],
        )
    rows = {
        "Value": _FLOAT32,
        "Real": _FLOAT32,
        "SPARSE": False,
        "MANHATTAN": False,
        "CHEBYSHEV": False,
    }
    for kernel, variant in [
        ("screen_simt", simt_variant(rows | {"SPARSE": True}, planning.GROUP)),
        ("screen_simt", simt_variant(rows, planning.GROUP)),
        ("recheck", Variant.of("common/recheck.cu", **rows, THREADS=THREADS)),
        ("add_segments", Variant.of("sums.cu", **rows, LIMBS=2)),
    ]:
        usage, code = _built(variant, kernel)
        blocks = _REGISTERS // (round_up(usage.registers, 8) * THREADS)
        name = kernel + ", CSR" * dict(variant.definitions)["SPARSE"]
        _row(name, usage, blocks * ceil_div(THREADS, WARP), "", code)


def _built(variant: Variant, kernel: str) -> tuple[Usage, list[Instruction]]:
    compiled = compile_variant(variant, H100.capability)
    return compiled.usages[kernel], disassemble(compiled.cubin, kernel)


def _row(name: str, usage: Usage, warps: int, a_score: str, code: list[Instruction]) -> None:
    mix = Counter(each.name.split(".")[0] for each in code).most_common(4)
    occupancy = f"{min(warps / _MOST_WARPS, 1):.0%}"
    row(name, *usage, occupancy, a_score, ", ".join(f"{n} {name}" for name, n in mix))
