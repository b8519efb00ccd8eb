"""The kernel variants that the backend can ask for, and compiling one without a GPU."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from gpukm.backends.cuda import planning
from gpukm.backends.cuda.device import THREADS
from gpukm.backends.cuda.frame import SHORTLIST
from gpukm.backends.cuda.loader import OPTIONS, Variant
from gpukm.backends.cuda.screen import MANHATTAN_TILE_ROWS
from gpukm.backends.fixed_point import MAX_LIMBS
from gpukm.backends.protocol import STRANDS, center_dtype

U8, F16, F32, F64 = map(np.dtype, (np.uint8, np.float16, np.float32, np.float64))
SHARED_KIB = {75: 64, 80: 163, 89: 99, 90: 227, 120: 99}


def tensor_variants(architecture):
    limits = planning.Limits(architecture, 100, SHARED_KIB[architecture] << 10)
    shapes = itertools.product((10**3, 10**7), (64, 1024), (*range(16, 129, 16), 1024), (U8, F16))
    tiles = {
        (planning.choose_tile(limits, n, d, k, stored.itemsize), stored)
        for n, d, k, stored in shapes
    }
    for tile, stored in sorted(tiles):
        yield Variant.of(
            "screen_tensor.cu", Real=F32, Stored=stored, SHORTLIST=SHORTLIST, **tile.definitions
        )


def plain_variants():
    limb_counts = range(1, MAX_LIMBS + 1)
    widths = range(1, planning.MOST_DIRECT_COLUMNS + 1)
    yield Variant.of("convert.cu", Value=F32)
    for real in (F32, F64):
        yield Variant.of("boundary.cu", Real=real, THREADS=THREADS)
        yield Variant.of("screen_product.cu", Real=real, SHORTLIST=SHORTLIST)
        for limbs, spherical in itertools.product(limb_counts, (False, True)):
            yield Variant.of(
                "recenter.cu", Real=real, LIMBS=limbs, THREADS=THREADS, SPHERICAL=spherical
            )
    for value, sparse in [(U8, 0), (F16, 0), (F32, 0), (F64, 0), (F32, 1), (F64, 1)]:
        real = center_dtype(value)
        rows = {"Value": value, "Real": real, "SPARSE": sparse}
        yield Variant.of("take.cu", **rows)
        yield Variant.of("projection.cu", **rows)
        yield Variant.of("sparsify.cu", **rows)
        yield Variant.of(
            "screen_manhattan.cu", **rows, MANHATTAN=True, TILE_ROWS=MANHATTAN_TILE_ROWS
        )
        for manhattan in (False, True):
            measured = rows | {"MANHATTAN": manhattan}
            yield Variant.of("reference.cu", **measured)
            yield Variant.of("recheck.cu", **measured, THREADS=THREADS, SHORTLIST=SHORTLIST)
            yield Variant.of("seeding.cu", **measured, STRANDS=STRANDS)
        for limbs in limb_counts:
            yield Variant.of("sums.cu", **rows, LIMBS=limbs)
        frames = {(real, value.itemsize < 4)}
        if not sparse and real == F32:
            frames |= {(F16, True), (F16, value == F32)}
        for factor, copies in sorted(frames):
            yield Variant.of(
                "frame.cu", **rows, Factor=factor, COPIES_ROWS=copies, SHORTLIST=SHORTLIST
            )
        if sparse:
            continue
        yield Variant.of("stats.cu", Value=value, TOTAL_DIGITS=66)
        yield Variant.of("medians.cu", **rows)
        for width in widths:
            yield Variant.of(
                "screen_direct.cu", **rows, MANHATTAN=False, WIDTH=width, THREAD_ROWS=4
            )


class Usage(NamedTuple):
    registers: int
    local_bytes: int  # stack and spills


def compile_variant(variant, architecture, ptx=False):
    """Each kernel's use of the processor, and the cubin or PTX, as CuPy would build it."""
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(variant.source(), variant.file, [], [])
    options = [*OPTIONS, "-ftz=true", f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    options.append("--device-as-default-execution-space")
    try:
        try:
            nvrtc.compileProgram(program, options)
        except nvrtc.NVRTCError as error:
            raise RuntimeError(nvrtc.getProgramLog(program)) from error
        log = nvrtc.getProgramLog(program)
        code = nvrtc.getPTX(program) if ptx else nvrtc.getCUBIN(program)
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
    return usages, code
