"""The host backend in plain NumPy: the twin that every CUDA and compiled operation must equal."""

from numpy.typing import DTypeLike

from gpukm.backends import group_search as _group_search
from gpukm.backends import pair_search as _pair_search
from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.numpy import (
    arrays,
    batch,
    cholesky,
    covariances,
    mixture,
    neighbors,
    products,
    projection,
    reference,
    scores,
    seeding,
    seeding_steps,
    stats,
    sums,
    transfer,
)
from gpukm.backends.numpy import assignment as _assignment
from gpukm.backends.numpy import k_nearest as _k_nearest
from gpukm.backends.numpy import medians as _medians
from gpukm.backends.numpy import sparsify as _sparsify
from gpukm.backends.numpy import transport as _transport
from gpukm.backends.numpy.clusters import NumpyClusters
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.graphs import condensed_tree as _condensed_tree
from gpukm.backends.numpy.graphs import edges, leiden
from gpukm.backends.numpy.graphs import first_equal as _first_equal
from gpukm.backends.numpy.graphs import forest as _forest
from gpukm.backends.numpy.graphs import linked_merges as _linked_merges
from gpukm.backends.numpy.graphs import nearest_clusters as _nearest_clusters
from gpukm.backends.numpy.graphs import table_merges as _table_merges
from gpukm.backends.numpy.hierarchy import means, table
from gpukm.backends.numpy.seeding import NumpyPotential
from gpukm.backends.protocol import Assignment, Block, HostArray, Stopping


class NumpyBackend(Cpu):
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
    nearest = _assignment.nearest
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
    draw_by_cost = seeding.draw_by_cost
    pairs_within = seeding.pairs_within
    pair_search = _pair_search.pair_search
    proposals = seeding_steps.proposals
    greedy_steps = seeding_steps.greedy_steps
    signs = projection.signs
    project = projection.project
    magnitudes = _sparsify.magnitudes
    sparsify = _sparsify.sparsify
    posterior = mixture.posterior
    responsibilities = mixture.responsibilities
    add_moments = mixture.add_moments
    add_labelled_moments = mixture.add_labelled_moments
    precision_factors = cholesky.precision_factors
    times_transpose = cholesky.times_transpose
    as_floats = covariances.as_floats
    covariance_matrices = covariances.covariance_matrices

    # These run on the host, beside every backend.
    map_arrays = arrays.map_arrays
    gather = arrays.gather
    scatter = arrays.scatter
    first_equal = _first_equal.first_equal
    forest = _forest.forest
    sort_edges = edges.sort_edges
    merge_table = edges.merge_table
    condensed_tree = _condensed_tree.condensed_tree
    excess_of_mass = _condensed_tree.excess_of_mass
    nearest_clusters = _nearest_clusters.nearest_clusters
    spanning_links = _linked_merges.spanning_links
    linked_merges = _linked_merges.linked_merges
    table_merges = _table_merges.table_merges
    move_nodes = leiden.move_nodes
    refine = leiden.refine
    aggregate = leiden.aggregate
    ordered_product = products.ordered_product
    chebyshev_step = products.chebyshev_step
    transport = _transport.transport

    def state_bytes(
        self, d: int, dtype: DTypeLike, k: int, *, sparse: bool = False, prune: bool = True
    ) -> int:
        return 48  # labels, margins and costs, old and new

    def assignment(
        self,
        block: Block,
        k: int,
        labels: HostArray | None = None,
        *,
        prune: bool = False,
        reserve: float = 0.0,
    ) -> Assignment:
        return _assignment.NumpyAssignment(self, block, labels)

    def clusters(
        self,
        centers: HostArray,
        sum_format: FixedPointFormat,
        stopping: Stopping,
        spherical: bool = False,
    ) -> NumpyClusters:
        return NumpyClusters(self, centers, sum_format, stopping, spherical)

    def potential(
        self, sample: Block, uniforms: HostArray, manhattan: bool = False
    ) -> NumpyPotential:
        return NumpyPotential(self, sample, uniforms, manhattan)
