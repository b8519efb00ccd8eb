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
LIKELIEST = {
    "common/k_nearest.cu": ["tests/backends/test_k_nearest.py"],
    "medians.cu": ["tests/methods/test_medians.py"],
    "common/screen_manhattan.cu": [
        "tests/methods/test_medians.py",
        "tests/backends/test_labels.py",
    ],
    "common/store_products.cu": ["tests/backends/test_k_nearest.py"],
    **dict.fromkeys(
        (
            *(
                "neighbors/questions.cuh",
                "neighbors/union_find.cuh",
                "neighbors/search_tree.cu",
                "neighbors/recheck_candidates.cu",
            ),
            *(
                "neighbors/filter_tensor.cu",
                "neighbors/filter_direct.cu",
                "neighbors/filter_inverted.cu",
            ),
        ),
        ("tests/backends/test_neighbors.py", "tests/backends/cuda/test_neighbors.py"),
    ),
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
        ("if (!(third > limit)) return", "if (false) return"),
        ("second > limit ? first_group : second_group", "first_group"),
        ("follows ? second : min(third, least)", "follows ? third : min(third, least)"),
        ("leads ? first_group : follows ? group", "follows ? group"),
        ("Real second = own.second;", "Real second = SPARE_SCORE;"),
        ("second = min(second, own.slots[slot]);", ""),
        (" && __popc(tied) == 1", ""),
        ("left; left &= left - 1", "left; left = 0"),
        ("reach * terms.centers[TERMS * center + 1] + ", ""),
        ("send_to_recheck(work, row, candidates)", "send_to_recheck(work, row, 1)"),
        ("norm + limit, norm", "norm + own.best, norm"),
        ("own[0] - reach * own[1]", "own[0]"),
        ("(terms.norms[row] + lift) *", "terms.norms[row] *"),
        ("terms.norms[row] - lift;", "terms.norms[row];"),
        ("own.runner_up > limit", "!(own.runner_up <= limit)"),
    ],
    "common/screen_tensor.cu": [
        ("max(reach, terms.reaches[row])", "terms.reaches[row]"),
        ("fmaf(-reach, own.y, own.x)", "own.x"),
        ("fmaf(-reach, own.w, own.z)", "own.z"),
        (" && place < selected.count", ""),
        ("rankings[i].raise_to_zero();", ";"),
        ("max(lift, terms.norms[row])", "0"),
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
        ("WARPS == 1 && ", ""),
        ("first < length; first +=", "first < min(length, WARPS); first +="),
        ("estimate_limit(warp_min(own), tolerance)", "warp_min(own)"),
        ("center < centers ? center : -1", "center"),
    ],
    "bounds.cu": [
        ("drifts[work.labels[row]] + farthest", "farthest"),
        ("drifts[work.labels[row]] + farthest", "drifts[work.labels[row]]"),
        ("work.margins[row] = margin * (1 - OUTWARD);", ""),
    ],
    "common/k_nearest.cu": [
        ("entry.center < other.center", "entry.center > other.center"),
        ("all_moved = moved == WARP;", "all_moved = false;"),
        ("lower <= threshold", "lower < threshold"),
        ("sweep < 2", "sweep < 1"),
        ("sum / tolerance - ESTIMATE_UNDERFLOW", "sum"),
        (" && lower < infinity()", ""),
    ],
    "neighbors/questions.cuh": [
        ("(u32)row < (u32)other.row", "(u32)row > (u32)other.row"),
        ("question.floors[own] <= limit", "question.floors[own] < limit"),
        ("if (range.least != range.greatest) return true;", ""),
    ],
    "neighbors/union_find.cuh": [("if (parent == high) return;", "return;")],
    "neighbors/search_tree.cu": [
        ("box_distance(point, tree, node) <= limit", "box_distance(point, tree, node) < limit"),
    ],
    "neighbors/filter_tensor.cu": [("reach = max(reach, terms.reaches[query]);", "")],
    "neighbors/filter_direct.cu": [
        ("estimate_limit(candidates.limits[query], tolerance)", "candidates.limits[query]"),
    ],
    "neighbors/filter_inverted.cu": [(" + (tolerance - 1) * norms", "")],
    "common/store_products.cu": [("if (row >= count) continue;", "")],
    "common/worklist.cuh": [("    work.margins[row] = 0;", "")],
    "common/screen_direct.cu": [("second[i] > limit", "second[i] >= best[i]")],
    "common/screen_manhattan.cu": [
        ("runner_up > estimate_limit(least, tolerance)", "runner_up >= least"),
    ],
}  # fmt: skip
# The lines whose mutants cannot change a result, and why.
HARMLESS = {
    "const bool ranked = slot < count && norm < 0x1p100;": "a score that overflows ranks last",
    "if (LEAD) wait_for_phase(shared.turns + consumer, turn);": "turns only overlap the work",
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
        return all(passes(tests, folder) for tests in (LIKELIEST.get(mutant.file, SCREENS), ALL))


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
