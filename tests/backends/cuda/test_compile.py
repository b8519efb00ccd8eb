"""Every kernel variant compiles with NVRTC, and keeps all its values in registers."""

import numpy as np
import pytest

from bench.gpu_kernels import compile_variant
from gpukm.backends.cuda.launch.loader import KERNELS, signatures
from tests.backends.cuda.variants import SHARED_KIB, batched, plain_variants, tensor_variants

pytestmark = pytest.mark.nvrtc
FILES = sorted(path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cu"))


def variants_of(file, architecture):
    variants = [*plain_variants(), *(tensor_variants(architecture) if architecture >= 80 else ())]
    variants = [variant for variant in variants if variant.file == file]
    assert variants
    return variants


def check(variants, architecture):
    for variant in variants:
        usages, log, _ = compile_variant(variant, architecture)
        assert usages.keys() == signatures(variant.source()).keys()
        assert not any(usage.local_bytes for usage in usages.values()), (variant, usages)
        assert "C75" not in log, "ptxas serialised wgmma, or ignored setmaxnreg"
        if variant.uses_wgmma:  # with fewer, its consumers would wait for their registers for ever
            assert {usage.registers for usage in usages.values()} == {(24 + 2 * 240) // 3}


# The two architectures of one generation share the variants between them.
HALVES = {80: np.s_[::2], 89: np.s_[1::2], 100: np.s_[::2], 120: np.s_[1::2]}
CASES = [
    (file, architecture)
    for file in FILES
    for architecture in SHARED_KIB
    if architecture >= 80 or '"common/tile_product.cuh"' not in (KERNELS / file).read_text()
]


@pytest.mark.parametrize("file", FILES)
def test_the_last_variant(file):
    check(variants_of(file, 90)[-1:], 90)


@pytest.mark.slow
@pytest.mark.parametrize(("file", "architecture"), CASES)
def test_every_variant(file, architecture):
    variants = variants_of(file, architecture)
    ends = list(dict.fromkeys([variants[0], variants[-1]]))
    # Architectures differ in the registers that a kernel takes, which matters only under a cap.
    is_capped = "__launch_bounds__" in variants[0].source()
    between = variants[1:-1] if is_capped or architecture == 90 else []
    check(ends + between[HALVES.get(architecture, slice(None))] + batched(ends), architecture)
