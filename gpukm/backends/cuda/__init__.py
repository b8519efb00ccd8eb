"""The CUDA backend: it compiles and launches the kernels in kernels/ through CuPy.

gpukm/backends/protocol/ says what each operation does, and docs/cuda.md how the kernels work.
"""

from gpukm.backends import pair_search as _pair_search
from gpukm.backends.cuda import assignment as _assignment
from gpukm.backends.cuda import (
    batch,
    mixture,
    neighbors,
    projection,
    reference,
    scores,
    seeding,
    stats,
    sums,
    transfer,
)
from gpukm.backends.cuda import group_search as _group_search
from gpukm.backends.cuda import k_nearest as _k_nearest
from gpukm.backends.cuda import medians as _medians
from gpukm.backends.cuda import sparsify as _sparsify
from gpukm.backends.cuda.clusters import CudaClusters
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.hierarchy import means, table
from gpukm.backends.cuda.screens.axes import choose_axes
from gpukm.backends.cuda.screens.choice import labelling_screens
from gpukm.backends.cuda.seeding import CudaPotential
from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.protocol import Array, Block, HostArray, Measure, Rows, Stopping


class CudaBackend(Gpu):
    run_together = batch.run_together
    holds = transfer.holds
    adopt = transfer.adopt
    zeros = transfer.zeros
    to_device = transfer.to_device
    to_host = transfer.to_host
    stream = transfer.stream
    take = transfer.take
    select = transfer.select
    concatenate = transfer.concatenate
    extent = stats.extent
    total = stats.total
    costs = reference.costs
    unit_rows = reference.unit_rows
    distances = reference.distances
    k_nearest = _k_nearest.k_nearest
    group_search = _group_search.group_search
    neighbor_index = neighbors.neighbor_index
    index_bytes = neighbors.index_bytes
    medians = _medians.medians
    cluster_means = means.cluster_means
    means_bytes = means.means_bytes
    pair_table = table.pair_table
    distance_sums = scores.distance_sums
    add_rows = sums.add_rows
    state_bytes = _assignment.state_bytes
    draw_by_cost = seeding.draw_by_cost
    pairs_within = seeding.pairs_within
    pair_search = _pair_search.pair_search
    signs = projection.signs
    project = projection.project
    magnitudes = _sparsify.magnitudes
    sparsify = _sparsify.sparsify
    posterior = mixture.posterior
    responsibilities = mixture.responsibilities
    add_moments = mixture.add_moments
    add_labelled_moments = mixture.add_labelled_moments

    def assignment(
        self,
        block: Block,
        k: int,
        labels: Array | None = None,
        *,
        prune: bool = False,
        reserve: float = 0.0,
    ) -> _assignment.CudaAssignment:
        axes = choose_axes(self, block.rows, k) if prune else None  # else it runs only once
        screens = labelling_screens(self, block.rows, k, axes=axes)
        return _assignment.CudaAssignment(self, block, k, *screens, labels, prune, reserve)

    def nearest(self, rows: Rows, centers: Array, measure: Measure = Measure.SQUARED) -> Array:
        screens = labelling_screens(self, rows, len(centers), measure)
        assignment = _assignment.CudaAssignment(
            self, Block(rows), len(centers), *screens, measure=measure
        )
        assignment.relabel(centers)
        return assignment.labels

    def clusters(
        self,
        centers: HostArray,
        sum_format: FixedPointFormat,
        stopping: Stopping,
        spherical: bool = False,
    ) -> CudaClusters:
        return CudaClusters(self, centers, sum_format, stopping, spherical)

    def potential(
        self, sample: Block, uniforms: HostArray, manhattan: bool = False
    ) -> CudaPotential:
        return CudaPotential(self, sample, uniforms, Measure.manhattan_if(manhattan))
