"""make mutate: plants one bug at a time in the kernels, and lists those that no test notices.

It takes about an hour. `python -m tests.mutate WORD` keeps the mutants that name WORD.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
KERNELS = ROOT / "kernels"
VARIABLE = "GPUKM_MUTANT_KERNELS"
# The tests likeliest to notice go first, and the other quick ones only if those pass.
SEARCHES = [
    "tests/backends/test_k_nearest.py",
    "tests/backends/test_seeding_operations.py",
    "tests/backends/test_neighbors.py",
    "tests/backends/cuda/test_neighbors.py",
    "tests/backends/cuda/test_costs.py",
]
LIKELIEST = {  # by the start of a file's path
    "common/reducers.cuh": SEARCHES,
    "pairs.cu": SEARCHES[1:],
    "common/axes.cu": ["tests/backends/cuda/test_axes.py"],
    "neighbors/": SEARCHES,
    "hierarchy/": ["tests/backends/test_hierarchy.py"],
    "common/pair_tile.cuh": ["tests/backends/test_hierarchy.py"],
    "scores/": ["tests/backends/test_distance_sums.py"],
    "mixture/": ["tests/backends/test_mixture.py"],
    "medians.cu": ["tests/methods/test_medians.py"],
    **dict.fromkeys(
        ("draw.cu", "seeding.cu", "common/stats.cu", "sums.cu"),
        ("tests/backends/test_operations.py", "tests/methods"),
    ),
}
SCREENS = ["tests/backends/cuda/test_screens.py", "tests/backends/test_error_bound.py"]
ALL = ["tests"]
SECONDS = 900

# Every barrier, wait and fence is left out in turn.
SYNCHRONISATION = re.compile(
    r"\b(?:__syncthreads|__syncwarp|wait_for_phase|wgmma_wait<\d>|wgmma_fence|wgmma_commit"
    r"|fence_async_proxy|warp_arrives|arrive_after_copies)\([^;{]*\);"
)
CHANGES = {
    "common/ranking.cuh": [
        ("if (!(third > limit))", "if (false)"),
        ("second > limit ? first_group : second_group", "first_group"),
        ("follows ? second : min(third, least)", "follows ? third : min(third, least)"),
        ("leads ? first_group : follows ? group", "follows ? group"),
        ("Score second = own.second;", "Score second = SPARE_SCORE;"),
        ("second = min(second, own.slots[slot]);", ""),
        (" && __popc(tied) == 1", ""),
        ("left; left &= left - 1", "left; left = 0"),
        ("reach * terms.centers[TERMS * center + 1] + ", ""),
        ("(work, row, candidates);", "(work, row, 1);"),
        ("upper = norm + limit", "upper = norm + own.best"),
        ("estimate_limit(own.best, terms.tolerance)", "own.best"),
        ("work.margins[row] = root_below(lower, scale);", "work.margins[row] = 1e30;"),
        (" | mask << (SLOTS - RANKED_SLOTS)", ""),
        (" | mask << other % PARTS * RANKED_SLOTS", ""),
        ("(terms.norms[row] + lift) *", "terms.norms[row] *"),
        ("terms.norms[row] - lift;", "terms.norms[row];"),
        ("own.runner_up > limit", "!(own.runner_up <= limit)"),
    ],
    "common/screen_tensor.cu": [
        ("max(i ? reach : 0, terms.reaches[row])", "terms.reaches[row]"),
        ("fmaf(-reach, own.y, own.x)", "own.x"),
        ("fmaf(-reach, own.w, own.z)", "own.z"),
        (" && place < selected.count", ""),
        ("rankings[i].raise_to_zero();", ";"),
        ("lift = max(lift, ", "lift = 0 * max(lift, "),
        ("rankings[i].clear();", "if (first == 0) rankings[i].clear();"),
    ],
    "common/tile_product.cuh": [
        ("TERM_BUFFERS = STAGES + 1", "TERM_BUFFERS = STAGES"),
        ("operands.chunks <= operands.row_buffers", "operands.chunks <= operands.row_buffers + 1"),
        ("along < pitch);", "true);"),
        ("min(along, pitch - 1)", "along"),
    ],
    "common/operands.cu": [
        ("rounding.residual_share * length + residual +", "residual +"),
        ("rounding.residual_share * length + residual +", "rounding.residual_share * length +"),
        ("max(length, sqrt(warp_sum(residual)) / rounding.residual_share)", "length"),
        ("(rounding.product_error + rounding.score_error)", "rounding.score_error"),
        ("slot < count && norm < 0x1p100", "slot < count"),
    ],
    "common/recheck.cu": [
        ("other.center < center", "other.center > center"),
        ("min(listed, work.margins[index])", "listed"),
        ("min(listed, work.margins[index])", "work.margins[index]"),
        ("min(first, other.second)", "other.second"),
        ("rough.center = exact.center;", ""),
        ("first < length; first +=", "first < min(length, WARPS); first +="),
        ("estimate_limit(rough.first, tolerance)", "rough.first"),
        ("center < centers ? center : -1", "center"),
    ],
    "bounds.cu": [
        ("drifts[work.labels[row]] + farthest", "farthest"),
        ("drifts[work.labels[row]] + farthest", "drifts[work.labels[row]]"),
        ("work.margins[row] = margin * (1 - OUTWARD);", ""),
    ],
    "common/reducers.cuh": [
        (": terms.norms[query] * (1.0 - terms.norm_error)", ": terms.norms[query] * 1.001"),
        ("DIRECT ? terms.tolerance :", "DIRECT ? 1 - 0x1p-19 :"),
        ("DIRECT ? min(score, SPARE_SCORE) : score", "score"),
        ("given != 0 && !(slope > 0x1p-120 && slope < 0x1p120)", "false"),
        ("member < 2 && queries[i] >= 0", "member < 1 && queries[i] >= 0"),
    ],
    "common/screen_simt.cu": [
        ("center[0] - reach * center[1]", "center[0]"),
        ("Real(infinity());", "0;"),
    ],
    "neighbors/search.cuh": [
        ("penalty - fabs(penalty) * 0x1p-20", "penalty + fabs(penalty) * 0x1p-20"),
        ("known = is_known(question, query, row);", "known = false;"),
        ("known && !serves_targets", "known"),
        ("candidates, false};", "candidates, IS_MUTUAL<Question>};"),
        ("own * (1 + 0x1p-20) + 0x1p-120", "own * 0.9"),
        ("words[word] &= (1u << targets % WARP) - 1;", ";"),
        ("place < targets.count) rechecker", "true) rechecker"),
    ],
    "common/axes.cu": [("sqrt(rest", "2 * sqrt(rest"), ("upper * (1 +", "upper / (2 +")],
    "pairs.cu": [("if (pair < 0) continue;", ""), ("left && pair < count", "left")],
    "hierarchy/linkage.cuh": [
        ("cluster < other.cluster", "cluster > other.cluster"),
        ("min(cost == least ? cluster : none().cluster)", "max(cost == least ? cluster : 0)"),
    ],
    "hierarchy/means.cuh": [("shift * (2 * sqrt(most) + shift)", "0")],
    "hierarchy/search_means.cu": [
        ("blur_of(means.shifts[own], most) +", ""),
        ("most / (2 * means.sizes[own])", "most / (2.1 * means.sizes[own])"),
        ("most - means.variances[own]", "most - 1.1 * means.variances[own]"),
        ("-1 / means.sizes[cluster]", "-0.9 / means.sizes[cluster]"),
        (": means.variances[cluster]", ": 1.1 * means.variances[cluster]"),
        ("Nearest{cost, cluster} <", "Nearest{cost, 0} <"),
    ],
    "hierarchy/cluster_means.cu": [
        ("first < live.branches;", "first < 1;"),
        ("is_greatest ? -own : own", "own"),
        ("value < 2 * width && value % 2", "value % 2"),
        ("<= most * (a + b)", "<= 0.9 * most * (a + b)"),
        ("bound.variance) <= most", "bound.variance) <= 0.9 * most"),
        ("waits = waits && item != next;", "waits = false;"),
    ],
    "hierarchy/pair_table.cu": [
        ("other < table.count;", "other < min(table.count, WARP);"),
        ("other <= own", "false"),
    ],
    "common/pair_tile.cuh": [
        ("column < rows.width;", "column < min(rows.width, WARP);"),
        (" + unit / 2", ""),
    ],
    "scores/distance_sums.cu": [
        ("to_fewer_bits(reference, unit)", "reference"),
        ("double total = *target;", "double total = 0;"),
        ("multiply(members.weights[place], distance)", "distance"),
    ],
    "mixture/expectation.cu": [
        ("log_prob > highest", "log_prob >= highest"),
        (" - (float)CUTOFF", ""),
        ("terms[0] + side * margin", "terms[0]"),
        (" - side * 0.5f * screened.tolerance", ""),
        ("if (side > 0 && square > 0x1p126f) square = 0x1p126f;", ""),
        ("first < k; first +=", "first < 1; first +="),
        ("slot < count; slot +=", "slot < min(count, WARP); slot +="),
        ("a < d; a +=", "a < min(d, (i64)WARP); a +="),
    ],
    "mixture/screen.cu": [("a < rows.width; a +=", "a < min(rows.width, WARP); a +=")],
    "mixture/moments.cu": [("first += parts * RUN", "first += count")],
    "neighbors/questions.cuh": [
        ("(u32)row < (u32)other.row", "(u32)row > (u32)other.row"),
        ("question.floors[own] <= limit", "question.floors[own] < limit"),
        ("key + fabs(key) * 0x1p-40 + 0x1p-1000", "key - fabs(key) * 0x1p-19"),
        ("if (range.least != range.greatest) return true;", ""),
    ],
    "neighbors/union_find.cuh": [("if (parent == high) return;", "return;")],
    "neighbors/search_tree.cu": [
        ("box_distance(point, tree, node) <= limit", "box_distance(point, tree, node) < limit"),
    ],
    "neighbors/filter_inverted.cu": [(" + (tolerance - 1) * norms", "")],
}  # fmt: skip
# The lines whose mutants cannot change a result, and why.
HARMLESS = {
    "const bool ranked = slot < count && norm < 0x1p100;": "a score that overflows ranks last",
    "if (LEAD) wait_for_phase(shared.turns + consumer, turn);": "turns only overlap the work",
    "__syncwarp();  // every lane has read the two clusters": "so has the sum in `gap`",
    "__syncwarp();": "the product before the arrival has brought the warp together",
    "copy_async(target + i * WARPGROUP, source + row * pitch, along < pitch);": (
        "the centres have zeros in those columns, and the rows are finite"
    ),
}


class Mutant(NamedTuple):
    file: str
    start: int
    old: str
    new: str

    @property
    def line_number(self):
        return (KERNELS / self.file).read_text().count("\n", 0, self.start) + 1

    @property
    def excuse(self):
        return HARMLESS.get(
            (KERNELS / self.file).read_text().split("\n")[self.line_number - 1].strip()
        )

    @property
    def likeliest(self):
        return next((LIKELIEST[each] for each in LIKELIEST if self.file.startswith(each)), SCREENS)

    def __str__(self):
        return f"{self.file}:{self.line_number}: {self.old!r} -> {self.new!r}"


def mutants():
    for path in sorted(KERNELS.rglob("*.cu*")):
        file, text = path.relative_to(KERNELS).as_posix(), path.read_text()
        if file != "common/ptx.cuh":  # which the emulator replaces
            for found in SYNCHRONISATION.finditer(text):
                yield Mutant(file, found.start(), found[0], ";")
        for old, new in CHANGES.get(file, ()):
            yield Mutant(file, text.index(old), old, new)


def survives(mutant):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(KERNELS, folder, dirs_exist_ok=True)
        path, end = Path(folder, mutant.file), mutant.start + len(mutant.old)
        text = path.read_text()
        path.write_text(text[: mutant.start] + mutant.new + text[end:])
        return all(passes(tests, folder) for tests in (mutant.likeliest, ALL))


def passes(tests, kernels):
    command = [sys.executable, "-m", "pytest", "-qx", "-p", __spec__.name, *tests]
    command += "-m", "emulator and not slow", "-k", "not test_emulator and not dask"
    environment = os.environ | {VARIABLE: kernels}
    done = subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=SECONDS
    )
    if "error: " in done.stdout and "<stdin>:" in done.stdout:
        raise RuntimeError(f"a mutant does not compile:\n{done.stdout}")
    return done.returncode == 0


def pytest_configure():
    """As a plugin of the tests that `survives` runs, points the emulator at the mutant."""
    from tests.emulator import emulated

    with emulated():
        from gpukm.backends.cuda.launch import loader

        loader.KERNELS = Path(os.environ[VARIABLE])


def main():
    chosen = [mutant for mutant in mutants() if all(word in str(mutant) for word in sys.argv[1:])]
    survivors = []
    for mutant in chosen:
        survivors += [mutant] * survives(mutant)
        print("SURVIVED" if mutant in survivors else "caught  ", mutant, flush=True)
    print(f"\n{len(survivors)} of {len(chosen)} survived")
    for mutant in survivors:
        print(mutant, f"({mutant.excuse or 'it needs a test'})")
    sys.exit(not all(mutant.excuse for mutant in survivors))


if __name__ == "__main__":
    main()
