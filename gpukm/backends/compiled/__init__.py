"""The host backend with its hot operations in C++. Each has a plain twin in numpy/."""

from gpukm.backends.compiled import assignment as _assignment
from gpukm.backends.compiled import (
    covariances,
    graphs,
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
)
from gpukm.backends.compiled import group_search as _group_search
from gpukm.backends.compiled import k_nearest as _k_nearest
from gpukm.backends.compiled import sparsify as _sparsify
from gpukm.backends.compiled import transport as _transport
from gpukm.backends.compiled.clusters import CompiledClusters
from gpukm.backends.compiled.device import CompiledCpu
from gpukm.backends.compiled.hierarchy import means, table
from gpukm.backends.compiled.seeding import CompiledPotential
from gpukm.backends.fixed_point import FixedPointFormat
from gpukm.backends.protocol import Block, HostArray, Stopping


class CompiledBackend(CompiledCpu):
    extent = stats.extent
    total = stats.total
    costs = reference.costs
    distances = reference.distances
    unit_rows = reference.unit_rows
    nearest = _assignment.nearest
    k_nearest = _k_nearest.k_nearest
    group_search = _group_search.group_search
    transport = _transport.transport
    neighbor_index = neighbors.neighbor_index
    index_bytes = neighbors.index_bytes
    first_equal = graphs.first_equal
    forest = graphs.forest
    sort_edges = graphs.sort_edges
    merge_table = graphs.merge_table
    condensed_tree = graphs.condensed_tree
    excess_of_mass = graphs.excess_of_mass
    nearest_clusters = graphs.nearest_clusters
    spanning_links = graphs.spanning_links
    linked_merges = graphs.linked_merges
    table_merges = graphs.table_merges
    move_nodes = graphs.move_nodes
    refine = graphs.refine
    aggregate = graphs.aggregate
    ordered_product = products.ordered_product
    chebyshev_step = products.chebyshev_step
    cluster_means = means.cluster_means
    means_bytes = means.means_bytes
    pair_table = table.pair_table
    distance_sums = scores.distance_sums
    state_bytes = _assignment.state_bytes
    add_rows = sums.add_rows
    draw_by_cost = seeding.draw_by_cost
    pairs_within = seeding.pairs_within
    pair_search = seeding.pair_search
    proposals = seeding_steps.proposals
    greedy_steps = seeding_steps.greedy_steps
    project = projection.project
    sparsify = _sparsify.sparsify
    posterior = mixture.posterior
    responsibilities = mixture.responsibilities
    add_moments = mixture.add_moments
    add_labelled_moments = mixture.add_labelled_moments
    precision_factors = covariances.precision_factors
    times_transpose = covariances.times_transpose
    as_floats = covariances.as_floats
    covariance_matrices = covariances.covariance_matrices

    def assignment(
        self,
        block: Block,
        k: int,
        labels: HostArray | None = None,
        *,
        prune: bool = False,
        reserve: float = 0.0,
    ) -> _assignment.CompiledAssignment:
        return _assignment.CompiledAssignment(self, block, k, labels, prune=prune, reserve=reserve)

    def clusters(
        self,
        centers: HostArray,
        sum_format: FixedPointFormat,
        stopping: Stopping,
        spherical: bool = False,
    ) -> CompiledClusters:
        return CompiledClusters(self, centers, sum_format, stopping, spherical)

    def potential(
        self, sample: Block, uniforms: HostArray, manhattan: bool = False
    ) -> CompiledPotential:
        return CompiledPotential(self, sample, uniforms, manhattan)
