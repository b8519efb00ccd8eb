"""The E-step of a Gaussian mixture and the sums for its M-step, a batch of rows at a time.

`shares` are the responsibilities, and a component's `members` are the rows with a non-zero one.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

from gpukm.backends import spot_checks
from gpukm.backends.cuda.device import WARP, Gpu
from gpukm.backends.cuda.launch.limits import ceil_div, round_up
from gpukm.backends.cuda.launch.rows import described, module_for
from gpukm.backends.cuda.transfer import to_device
from gpukm.backends.mixture.components import Components
from gpukm.backends.mixture.moments import Moments, second_entries
from gpukm.backends.mixture.screen import Shape
from gpukm.backends.protocol import Array, Block, Posterior
from gpukm.backends.spans import spans

STRIP = 16  # rows that a warp of the screen keeps in registers
_RUN = 64  # RUN in kernels/mixture/moments.cu
_WARPS_PER_PROCESSOR = 256  # the sums are split among this many, if there are enough rows
_EXPECTATION_BYTES, _MEMBER_BYTES = 16, 12  # per pair of a row and a component
_BATCHES_PER_WAIT = 8
_NO_MEMBERS = {"counts": None, "rows": None, "shares": None, "capacity": 0}


def posterior(
    gpu: Gpu, rows: Array, components: Components, table: Array | None = None
) -> Posterior:
    batch = _batch_rows(gpu, rows, len(components.means), components.shape, _EXPECTATION_BYTES)
    expectation = _Expectation(gpu, rows, components, batch)
    for span in _batches(gpu, len(rows), batch):
        expectation.run(span, _NO_MEMBERS, table)
    return expectation.checked()


def responsibilities(gpu: Gpu, rows: Array, components: Components) -> Array:
    table = cupy.zeros((len(rows), len(components.means)), np.float64)
    posterior(gpu, rows, components, table)
    return table


def add_moments(gpu: Gpu, block: Block, components: Components, moments: Moments) -> Array:
    batch = _batch_rows(
        gpu, block.rows, len(components.means), components.shape, _EXPECTATION_BYTES + _MEMBER_BYTES
    )
    expectation = _Expectation(gpu, block.rows, components, batch)
    _add(gpu, block, batch, expectation.run, moments)
    return expectation.checked().log_densities


def add_labelled_moments(
    gpu: Gpu, block: Block, labels: Array, shares: Array | None, moments: Moments
) -> None:
    module = module_for(gpu, "mixture/moments.cu", block.rows, LIMBS=moments.format.limbs)

    def list_members(span: slice, members: dict[str, Any]) -> None:
        count = span.stop - span.start
        module.run(
            "list_labelled",
            gpu.threads_for(count),
            labels=labels[span],
            shares=None if shares is None else shares[span],
            count=count,
            members=members,
        )

    _add(
        gpu,
        block,
        _batch_rows(gpu, block.rows, len(moments.centers), moments.shape, _MEMBER_BYTES),
        list_members,
        moments,
    )


def _batches(gpu: Gpu, n: int, batch: int) -> Iterator[slice]:
    """Waits every few batches. Otherwise Ctrl-C would have to wait for a whole pass."""
    for number, span in enumerate(spans(n, batch), 1):
        yield span
        if number % _BATCHES_PER_WAIT == 0:
            gpu.wait()


def _batch_rows(gpu: Gpu, rows: Array, k: int, shape: Shape, pair_bytes: int) -> int:
    """Rows per batch, with room and time for every pair in case the screen rules out none."""
    n, d = rows.shape
    window = gpu.limits.windows(n, k * d * (1 if shape == Shape.DIAGONAL else d), "float64")[0]
    return min(window["size"], gpu.scratch_rows(pair_bytes * k + 8 * d))


class _Expectation:
    """The components on the device, and the scratch memory of a batch."""

    def __init__(self, gpu: Gpu, rows: Array, components: Components, batch: int) -> None:
        (n, d), k, screen = rows.shape, len(components.means), components.screen
        self._gpu, self._rows, self._k, self._shape = gpu, rows, k, int(components.shape)
        self._on_host = components
        self._components = {
            "means": to_device(gpu, components.means),
            "factors": to_device(gpu, components.factors),
            "log_peaks": to_device(gpu, components.log_peaks),
            "count": k,
        }
        self._origin, self._scales = to_device(gpu, screen.origin), to_device(gpu, screen.scales)
        self._panels = to_device(gpu, screen.panels)
        self._whitening = None if screen.whitening is None else to_device(gpu, screen.whitening)
        self._strips = self._whitened = cupy.empty(round_up(batch, STRIP) * d, np.float32)
        if components.shape == Shape.TIED:
            self._whitened = cupy.empty(self._strips.size, np.float32)
        self._screened = {
            "squares": cupy.empty(batch * k, np.float32),
            "norms": cupy.empty(batch, np.float32),
            "terms": to_device(gpu, screen.terms),
            "tolerance": screen.tolerance,
        }
        self._candidates = {
            "components": cupy.empty(batch * k, np.int32),
            "log_probs": cupy.empty(batch * k, np.float64),
        }
        self.found = Posterior(
            *(cupy.empty(n, each) for each in (np.int32, np.float64, np.float64))
        )

    def run(self, span: slice, members: dict[str, Any], table: Array | None = None) -> None:
        gpu, rows = self._gpu, self._rows[span]
        self._screen(rows)
        found = {name: array[span] for name, array in self.found._asdict().items()}
        module_for(gpu, "mixture/expectation.cu", rows, SHAPE=self._shape).run(
            "responsibilities",
            gpu.warps_for(len(rows)),
            rows=described(rows),
            components=self._components,
            screened=self._screened,
            candidates=self._candidates,
            posterior=found | {"shares": None if table is None else table[span]},
            members=members,
        )

    def checked(self) -> Posterior:
        def twin(host: Any, sample: Array, _: Any) -> Array:
            return host.posterior(sample, self._on_host).log_densities

        spot_checks.by_row(self._gpu, "likelihoods", self._rows, self.found.log_densities, twin)
        return self.found

    def _screen(self, rows: Array) -> None:
        gpu, (count, d), padded = self._gpu, rows.shape, round_up(len(rows), STRIP)
        module = module_for(gpu, "mixture/screen.cu", rows, SHAPE=self._shape, STRIP=STRIP)
        module.run(
            "narrow_rows",
            gpu.warps_for(padded),
            rows=described(rows),
            origin=self._origin,
            scales=self._scales,
            strips=self._strips,
            norms=self._screened["norms"],
        )
        if self._whitening is not None:
            module.run(
                "whiten_rows",
                gpu.threads_for(padded * d),
                strips=self._strips,
                size=padded * d,
                width=d,
                whitening=self._whitening,
                whitened=self._whitened,
            )
        module.run(
            "screen_components",
            gpu.warps_for(padded // STRIP * ceil_div(self._k, WARP)),
            strips=self._whitened,
            count=count,
            width=d,
            panels=self._panels,
            k=self._k,
            squares=self._screened["squares"],
        )


def _add(
    gpu: Gpu,
    block: Block,
    batch: int,
    list_members: Callable[[slice, dict[str, Any]], None],
    moments: Moments,
) -> None:
    """Adds the block's rows to `moments`. `list_members` fills the member lists for each batch."""
    (k, d), format = moments.centers.shape, moments.format
    firsts = np.stack([np.full(d + 1, d), np.arange(d + 1)], axis=1)
    columns = np.concatenate([firsts, np.stack(second_entries(moments.shape, d), axis=1)])
    described_moments = {
        "centers": moments.centers,
        "columns": to_device(gpu, columns, np.int32),
        "firsts": moments.firsts.view(np.uint64),
        "seconds": moments.seconds.view(np.uint64),
        "count": k,
        "owners": moments.seconds.shape[1],
        "entries": len(columns),
        "scale": format.scale,
        "weight_scale": format.weight_scale,
        "limb_bits": format.limb_bits,
    }
    counts = cupy.empty(k, np.int32)
    members = {
        "counts": counts,
        "rows": cupy.empty(k * batch, np.int32),
        "shares": cupy.empty(k * batch, np.float64),
        "capacity": batch,
    }
    warps = k * ceil_div(len(columns), WARP)
    # Split each component's list at least four ways, as one component may have most of the rows.
    wanted = max(ceil_div(_WARPS_PER_PROCESSOR * gpu.limits.processors, warps), 4)
    parts = min(wanted, ceil_div(batch, _RUN))
    for span in _batches(gpu, len(block), batch):
        counts.fill(0)
        list_members(span, members)
        module_for(gpu, "mixture/moments.cu", block.rows, LIMBS=format.limbs).run(
            "add_members",
            gpu.warps_for(parts * warps),
            rows=described(block.rows[span]),
            weights=None if block.weights is None else block.weights[span],
            members=members,
            moments=described_moments,
            parts=parts,
        )
