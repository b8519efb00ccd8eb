"""The kernel variants that the backend can ask for."""

import itertools
from dataclasses import replace

import numpy as np

from bench.gpu_kernels import simt_variant, tensor_variant
from gpukm.backends.cuda.device import THREADS
from gpukm.backends.cuda.hierarchy.table import TILE_ROWS as TABLE_TILE_ROWS
from gpukm.backends.cuda.launch.limits import Limits
from gpukm.backends.cuda.launch.loader import Variant
from gpukm.backends.cuda.mixture import STRIP
from gpukm.backends.cuda.reference import measure_definitions
from gpukm.backends.cuda.scores import THREADS as SCORE_THREADS
from gpukm.backends.cuda.screens import planning
from gpukm.backends.cuda.screens.planning import GROUP, INT8
from gpukm.backends.cuda.screens.task import Reducer
from gpukm.backends.fixed_point import MAX_LIMBS, VALUE_LIMBS
from gpukm.backends.mixture.screen import Shape
from gpukm.backends.protocol import PARTIAL_SUMS, Measure, center_dtype

U8, F16, F32, F64 = map(np.dtype, (np.uint8, np.float16, np.float32, np.float64))
SHARED_KIB = {75: 64, 80: 163, 89: 99, 90: 227, 100: 227, 120: 99}
_ITERATION = (
    *(
        "bounds.cu",
        "common/axes.cu",
        "common/operands.cu",
        "common/screen_tensor.cu",
        "common/screen_simt.cu",
    ),
    *("common/reference.cu", "common/recheck.cu", "sums.cu", "recenter.cu"),
)
# Each reducer of a search, and whether it has penalties.
SEARCHES = [
    *itertools.product((Reducer.KEEP, Reducer.GUESS), (False, True)),
    (Reducer.GUESS_WARD, True),
    (Reducer.KEEP_MUTUAL, False),
]
QUESTIONS = "WeightWithin", "Components", "LeastLabel", "NearestOutside", "Nearest"
SQUARED = measure_definitions(Measure.SQUARED)


def tensor_variants(architecture):
    limits, tiles = Limits(architecture, 100, SHARED_KIB[architecture] << 10), {}
    for n, d, k, dtype, wgmma in itertools.product(
        (10**3, 10**7),
        (64, 256, 384, 512, 768, 1536),
        (16, 32, 64, 128, 1024, 4096),
        (U8, F16),
        {False, planning.has_wgmma(limits)},
    ):
        for factor in planning.tensor_factors(limits, d, k):
            stored = factor if factor == INT8 or planning.copies_rows(d, dtype, k, wgmma) else dtype
            tile = planning.choose_tile(limits, (n, d), k, factor, stored, wgmma)
            tiles[tile._replace(row_buffers=0), Reducer.LABEL, False] = None
            tile = planning.search_tile(limits, d, factor, wgmma)._replace(row_buffers=0)
            if d in (64, 1536):  # the others differ only in their stages
                tiles |= {
                    (tile.for_guesses if r.guesses else tile, r, p): None for r, p in SEARCHES
                }
    for n, wgmma in itertools.product((10**3, 10**7), {False, planning.has_wgmma(limits)}):
        label = planning.choose_tile(limits, (n, 64), 8192, F16, F16, wgmma)
        keep = planning.search_tile(limits, 64, F16, wgmma)
        for tile, reducer in ((label, Reducer.LABEL), (keep, Reducer.KEEP)):
            tiles[tile._replace(row_buffers=0, projected=True), reducer, False] = None
    for each in sorted(tiles, key=lambda each: (each[0].wgmma, -each[1], str(each))):
        yield tensor_variant(*each)


def batched(variants):
    """Those that an iteration launches, as a batch of fits builds them."""
    shared = [each for each in variants if each.file in _ITERATION and not each.uses_wgmma]
    shared = [each for each in shared if not dict(each.definitions).get("REDUCER")]
    return [replace(variant, batched=True) for variant in shared]


def hierarchy_variants():
    yield Variant.of("hierarchy/pair_table.cu")
    for value, either in itertools.product((U8, F16, F32, F64), (False, True)):
        rows = {"Value": value, "Real": center_dtype(value), "SPARSE": False}
        yield Variant.of(
            "hierarchy/fill_table.cu",
            **rows,
            **measure_definitions(Measure.manhattan_if(either)),
            TILE_ROWS=TABLE_TILE_ROWS,
        )
        for real in sorted({F32, rows["Real"]}) if either else ():
            yield Variant.of("hierarchy/cluster_means.cu", Member=value, Real=real)
            means = {"Member": value, "Value": real, "Real": real, "SPARSE": 0} | SQUARED
            yield Variant.of(
                "hierarchy/search_means.cu", **means, Question="NearestMean", PENALIZED=1
            )


def screen_variants(rows):
    """For rows of one type and metric."""
    sparse, real, manhattan = rows["SPARSE"], rows["Real"], rows["MANHATTAN"]
    for reducer, penalized in SEARCHES if rows["Value"] == real else SEARCHES[:1]:
        if not (sparse and reducer == Reducer.KEEP_MUTUAL):
            yield simt_variant(rows, GROUP, reducer, penalized)
    for tile in (16, 32, GROUP):
        yield simt_variant(rows, tile)
    factors = [(real, False)] if sparse else [(INT8, True), (F16, True)] * (not manhattan)
    factors += [(F16, False)] * (rows["Value"].itemsize < 4 and not manhattan)
    for factor, copies in factors:
        own = {"Score": real if sparse else F32, "Factor": factor, "COPIES_ROWS": copies}
        yield Variant.of("common/operands.cu", **rows, **own, TERMS=4 if factor == INT8 else 2)
    # The questions differ only in code that does not depend on the rows' type.
    for name in QUESTIONS if rows["Value"] == F32 and not manhattan else ["Nearest"]:
        for penalized in {False, name == "Nearest" and rows["Value"] == real}:
            yield Variant.of(
                "neighbors/search_blocks.cu", **rows, Question=name, PENALIZED=penalized
            )
    if not sparse and not manhattan:
        yield Variant.of(
            "neighbors/search_blocks.cu", **rows, Question="MutualNearest", PENALIZED=False
        )


def chebyshev_variants():
    """They differ from Manhattan's in one operation, so one type of rows will do."""
    measure = measure_definitions(Measure.CHEBYSHEV)
    nearest, tiles = {"Question": "Nearest", "PENALIZED": False}, {"TILE_ROWS": TABLE_TILE_ROWS}
    dense, sparse = ({"Value": F32, "Real": F32, "SPARSE": each, **measure} for each in (0, 1))
    points = dense | {"Value": F64, "Real": F64}
    yield Variant.of("neighbors/search_tree.cu", **points, WIDTH=8, **nearest)
    yield Variant.of("neighbors/filter_merged.cu", **sparse)
    yield Variant.of("hierarchy/fill_table.cu", **dense, **tiles)
    for reducer in Reducer.KEEP, Reducer.GUESS, Reducer.KEEP_MUTUAL:
        yield simt_variant(dense, GROUP, reducer)
    for rows in dense, sparse:
        yield Variant.of("common/reference.cu", **rows)
        yield Variant.of("neighbors/search_blocks.cu", **rows, **nearest)
        yield Variant.of("scores/distance_sums.cu", **rows, **tiles, THREADS=SCORE_THREADS)


def plain_variants():
    limb_counts = [*range(1, VALUE_LIMBS + 1), MAX_LIMBS]  # those between differ only in size
    yield Variant.of("common/convert.cu", Value=F32)
    yield Variant.of("draw.cu")
    yield from hierarchy_variants()
    yield from chebyshev_variants()
    yield Variant.of("neighbors/labels.cu")
    for penalized in (False, True):
        yield Variant.of("neighbors/sort_nearest.cu", PENALIZED=penalized)
    for name, manhattan, width in itertools.product(QUESTIONS, (False, True), (2, 4, 8)):
        points = {
            "Value": F64,
            "Real": F64,
            "SPARSE": False,
            **measure_definitions(Measure.manhattan_if(manhattan)),
        }
        if width == 8 or not manhattan:
            yield Variant.of(
                "neighbors/search_tree.cu", **points, WIDTH=width, Question=name, PENALIZED=False
            )
    for real in (F32, F64):
        yield Variant.of("bounds.cu", Real=real, THREADS=THREADS)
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
        yield Variant.of("common/centering.cu", **rows)
        for manhattan in (False, True):
            measured = rows | measure_definitions(Measure.manhattan_if(manhattan))
            yield Variant.of("common/reference.cu", **measured)
            yield from screen_variants(measured)
            if sparse:
                yield Variant.of("neighbors/filter_inverted.cu", **measured)
                yield Variant.of("neighbors/filter_merged.cu", **measured)
            yield Variant.of("common/recheck.cu", **measured, THREADS=THREADS)
            yield Variant.of("seeding.cu", **measured, PARTIAL_SUMS=PARTIAL_SUMS)
            yield Variant.of("pairs.cu", **measured)
            tiles = {"TILE_ROWS": TABLE_TILE_ROWS, "THREADS": SCORE_THREADS}
            yield Variant.of("scores/distance_sums.cu", **measured, **tiles)
        for limbs in limb_counts:
            yield Variant.of("sums.cu", **rows, LIMBS=limbs)
        if sparse:
            continue
        yield Variant.of("common/stats.cu", Value=value, TOTAL_DIGITS=66)
        yield Variant.of("medians.cu", **rows)
        yield Variant.of("group_search.cu", **rows, **SQUARED, TILE_CENTERS=32, PENALIZED=False)
        yield Variant.of("common/axes.cu", **rows, **SQUARED)
        yield Variant.of("neighbors/kd_tree.cu", **rows)
        for shape in map(int, Shape):
            yield Variant.of("mixture/screen.cu", **rows, SHAPE=shape, STRIP=STRIP)
            yield Variant.of("mixture/expectation.cu", **rows, SHAPE=shape)
        for limbs in (2, 3, 31):  # the usual, and the most for 2**31 rows
            yield Variant.of("mixture/moments.cu", **rows, LIMBS=limbs)
