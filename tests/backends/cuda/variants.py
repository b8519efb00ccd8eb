"""The kernel variants that the backend can ask for."""

import itertools
from dataclasses import replace

import numpy as np

from bench.gpu_kernels import tensor_variant
from gpukm.backends.cuda.device import THREADS
from gpukm.backends.cuda.hierarchy.table import TILE_ROWS as TABLE_TILE_ROWS
from gpukm.backends.cuda.launch.limits import Limits
from gpukm.backends.cuda.launch.loader import Variant
from gpukm.backends.cuda.mixture import STRIP
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.direct import MANHATTAN_TILE_ROWS
from gpukm.backends.cuda.screens.planning import INT8
from gpukm.backends.cuda.seeding import TILE_CENTERS
from gpukm.backends.fixed_point import MAX_LIMBS, VALUE_LIMBS
from gpukm.backends.mixture.screen import Shape
from gpukm.backends.protocol import PARTIAL_SUMS, center_dtype

U8, F16, F32, F64 = map(np.dtype, (np.uint8, np.float16, np.float32, np.float64))
SHARED_KIB = {75: 64, 80: 163, 89: 99, 90: 227, 120: 99}
_ITERATION = (
    *(
        "bounds.cu",
        "common/operands.cu",
        "common/screen_tensor.cu",
        "common/screen_direct.cu",
        "common/screen_sparse.cu",
    ),
    *("common/reference.cu", "common/recheck.cu", "sums.cu", "recenter.cu"),
)


def tensor_variants(architecture):
    limits, tiles = Limits(architecture, 100, SHARED_KIB[architecture] << 10), set()
    for n, d, k, dtype, wgmma in itertools.product(
        (10**3, 10**7),
        (64, 256, 384, 512, 768, 1536),
        (16, 32, 64, 128, 1024, 4096),
        (U8, F16),
        {False, planning.has_wgmma(limits)},
    ):
        stored = F16 if planning.copies_rows(d, dtype, k, wgmma) else dtype
        for pair in [(F16, stored), *[(INT8, INT8)] * planning.uses_coarse_screen(d, k)]:
            tiles.add(planning.choose_tile(limits, (n, d), k, *pair, wgmma)._replace(row_buffers=0))
    for tile in sorted(tiles, key=lambda tile: (tile.wgmma, str(tile))):
        yield tensor_variant(tile)
        if tile.factor == F16:
            yield Variant.of("common/store_products.cu", **tile.definitions)
    filter_tiles = {
        planning.filter_tile(limits, d, factor, wgmma)._replace(row_buffers=0)
        for d, wgmma in itertools.product(range(64, 1600, 64), {False, planning.has_wgmma(limits)})
        for factor in planning.filter_factors(limits, d)
    }
    for tile in sorted(filter_tiles, key=lambda tile: (tile.wgmma, str(tile))):
        yield Variant.of("neighbors/filter_tensor.cu", **tile.definitions)


def batched(variants):
    """Those that an iteration launches, as a batch of fits builds them."""
    shared = [each for each in variants if each.file in _ITERATION and not each.uses_wgmma]
    return [replace(variant, batched=True) for variant in shared]


def hierarchy_variants():
    yield Variant.of("hierarchy/pair_table.cu")
    for value, either in itertools.product((U8, F16, F32, F64), (False, True)):
        rows = {"Value": value, "Real": center_dtype(value), "SPARSE": False}
        yield Variant.of(
            "hierarchy/fill_table.cu", **rows, MANHATTAN=either, TILE_ROWS=TABLE_TILE_ROWS
        )
        for real in sorted({F32, rows["Real"]}):
            yield Variant.of(
                "hierarchy/cluster_means.cu", Value=value, Real=real, FROM_PRODUCTS=either, TERMS=2
            )


def plain_variants():
    limb_counts = [*range(1, VALUE_LIMBS + 1), MAX_LIMBS]  # those between differ only in size
    widths = range(1, planning.MOST_DIRECT_COLUMNS + 1)
    yield Variant.of("common/convert.cu", Value=F32)
    yield Variant.of("draw.cu")
    yield from hierarchy_variants()
    yield from map(
        Variant.of,
        ("neighbors/labels.cu", "neighbors/list_queries.cu", "neighbors/sort_nearest.cu"),
    )
    for manhattan, width in itertools.product((False, True), (2, 4, 8)):
        points = {"Value": F64, "Real": F64, "SPARSE": False}
        yield Variant.of("neighbors/search_tree.cu", **points, MANHATTAN=manhattan, WIDTH=width)
    for real in (F32, F64):
        yield Variant.of("bounds.cu", Real=real, THREADS=THREADS)
        yield Variant.of("common/screen_product.cu", Real=real, TERMS=2)
        for limbs, spherical in itertools.product(limb_counts, (False, True)):
            yield Variant.of(
                "recenter.cu", Real=real, LIMBS=limbs, THREADS=THREADS, SPHERICAL=spherical
            )
    for value, sparse in [(U8, 0), (F16, 0), (F32, 0), (F64, 0), (F32, 1), (F64, 1)]:
        real = center_dtype(value)
        rows = {"Value": value, "Real": real, "SPARSE": sparse}
        yield Variant.of("common/take.cu", **rows)
        yield Variant.of("projection.cu", **rows)
        yield Variant.of("sparsify.cu", **rows)
        yield Variant.of(
            "common/screen_manhattan.cu", **rows, MANHATTAN=True, TILE_ROWS=MANHATTAN_TILE_ROWS
        )
        for manhattan in (False, True):
            measured = rows | {"MANHATTAN": manhattan}
            yield Variant.of("common/reference.cu", **measured)
            yield Variant.of("neighbors/recheck_candidates.cu", **measured)
            if sparse:
                yield Variant.of("neighbors/filter_inverted.cu", **measured)
                yield Variant.of("neighbors/filter_merged.cu", **measured)
            else:
                yield Variant.of("neighbors/filter_direct.cu", **measured, THREADS=THREADS)
            for products in {False, not manhattan}:
                yield Variant.of("common/k_nearest.cu", **measured, FROM_PRODUCTS=products, TERMS=2)
            for listed in {False, not manhattan}:
                yield Variant.of(
                    "common/recheck.cu", **measured, THREADS=THREADS, SHORTLISTED=listed
                )
            yield Variant.of("seeding.cu", **measured, PARTIAL_SUMS=PARTIAL_SUMS)
            yield Variant.of("pairs.cu", **measured, THREADS=THREADS, TILE_CENTERS=TILE_CENTERS)
        for limbs in limb_counts:
            yield Variant.of("sums.cu", **rows, LIMBS=limbs)
        factors = {(real, value.itemsize < 4)}
        if not sparse and real == F32:
            factors |= {(INT8, True), (F16, True), (F16, value == F32)}
        for factor, copies in sorted(factors, key=str):
            terms = 4 if factor == INT8 else 2
            yield Variant.of(
                "common/operands.cu", **rows, Factor=factor, COPIES_ROWS=copies, TERMS=terms
            )
        if sparse:
            for tile in (16, 32, planning.GROUP):
                yield Variant.of("common/screen_sparse.cu", **rows, TILE_CENTERS=tile, TERMS=2)
            continue
        yield Variant.of("common/stats.cu", Value=value, TOTAL_DIGITS=66)
        yield Variant.of("medians.cu", **rows)
        yield Variant.of("neighbors/kd_tree.cu", **rows)
        for shape in map(int, Shape):
            yield Variant.of("mixture/screen.cu", **rows, SHAPE=shape, STRIP=STRIP)
            yield Variant.of("mixture/expectation.cu", **rows, SHAPE=shape)
        for limbs in (2, 3, 31):  # the usual, and the most for 2**31 rows
            yield Variant.of("mixture/moments.cu", **rows, LIMBS=limbs)
        for width in widths:
            yield Variant.of(
                "common/screen_direct.cu", **rows, MANHATTAN=False, WIDTH=width, THREAD_ROWS=4
            )
