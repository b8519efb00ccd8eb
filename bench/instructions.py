"""The screens' inner loops in the machine code of each instruction set. Nothing is run."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bench import measure

_SOURCE = Path(__file__).with_name("screens.cpp")
_X86, _ARM = "x86_64-linux-gnu", "aarch64-linux-gnu"
_AVX2 = "-mavx2 -mfma -mf16c -mbmi -mbmi2 -mpopcnt"
_AVX512 = f"{_AVX2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni"
_NEON = "-march=armv8.2-a+dotprod"


class Multiplier(NamedTuple):
    mnemonic: str  # a regular expression
    products: int  # of one such instruction


class Build(NamedTuple):
    target: str
    isa: str
    flags: str
    int8: Multiplier
    float32: Multiplier
    optional_product: str = ""


_FMA256, _FMLA = Multiplier(r"vfmadd\d+ps", 8), Multiplier("fmla", 4)
_BUILDS = {
    "avx512": Build(
        _X86, "avx512", _AVX512, Multiplier("vpdpbusd", 64), _FMA256._replace(products=16)
    ),
    "avxvnni": Build(_X86, "avx2", _AVX2, Multiplier("{vex} vpdpbusd", 32), _FMA256, "avxvnni"),
    "avx2": Build(_X86, "avx2", _AVX2, Multiplier("vpmaddubsw", 32), _FMA256),
    "portable, x86-64": Build(
        _X86, "portable", "", Multiplier("pmaddwd", 8), Multiplier("mulps", 4)
    ),
    "neon, with I8MM": Build(_ARM, "neon", _NEON, Multiplier("smmla", 32), _FMLA, "i8mm"),
    "neon": Build(_ARM, "neon", _NEON, Multiplier("sdot", 16), _FMLA),
    "portable, Arm": Build(_ARM, "portable", "", Multiplier("smlal2?", 4), Multiplier("fmul", 4)),
}


def instructions() -> None:
    for target in _X86, _ARM:
        if not shutil.which(f"{target}-g++"):
            raise measure.Unavailable(f"{target}-g++ is not installed")
    print("Instructions in the inner loop; how many of them multiply; all, for 1,024 products.\n")
    measure.head(
        "Path", "8-bit product", "Multiply", "For 1,024", "Direct sums", "Multiply", "For 1,024"
    )
    for name, build in _BUILDS.items():
        loops = list(_inner_loops(_machine_code(build)))
        measure.row(name, *_counts(loops, build.int8), *_counts(loops, build.float32))


def _machine_code(build: Build) -> str:
    macros = [f"-DGPUKM_ISA={build.isa}", f'-DGPUKM_ISA_HEADER="isa/{build.isa}.h"']
    if build.optional_product:
        macros.append(f'-DGPUKM_PRODUCT_HEADER="isa/{build.optional_product}.h"')
    flags = f"-std=c++20 -O3 -fPIC -ffp-contract=off -fno-trapping-math {build.flags}".split()
    with tempfile.TemporaryDirectory() as folder:
        built, include = f"{folder}/screens.so", f"-I{_SOURCE.parents[1]}/kernels/cpu"
        compile_ = f"{build.target}-g++", *flags, *macros, include, "-shared", _SOURCE, "-o", built
        subprocess.run(compile_, check=True)
        dump = f"{build.target}-objdump", "--disassemble", "--no-show-raw-insn", built
        return subprocess.check_output(dump, text=True)


def _inner_loops(code: str) -> Iterator[list[str]]:
    """Each run of instructions whose only branch is its last, which goes back to its first."""
    run: dict[str, str] = {}
    for address, text in re.findall(r"^ *(\w+):\t(.*)", code, re.MULTILINE):
        run[address] = text
        if re.match(r"(j\w+|b|b\.\w+|[ct]bn?z|ret)\b", text):
            target = re.search(r"(\w+) <", text)
            if target and target[1] in run:
                yield list(run.values())[list(run).index(target[1]) :]
            run = {}


def _counts(loops: list[list[str]], multiplier: Multiplier) -> tuple[str, str, str]:
    """Of the loop that multiplies most, which is the one for a full tile."""

    def multiplying(loop: list[str]) -> int:
        return sum(bool(re.match(rf"{multiplier.mnemonic}\s", text)) for text in loop)

    loop = max(loops, key=lambda loop: (multiplying(loop), -len(loop)))
    per_1024 = 1024 * len(loop) / (multiplying(loop) * multiplier.products)
    return str(len(loop)), str(multiplying(loop)), f"{per_1024:.0f}"
