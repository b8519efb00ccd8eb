"""The NumPy backend: blocked, threaded, and the twin that every CUDA operation must equal."""

from gpukm.backends.fixed_point import Grid
from gpukm.backends.numpy import assignment as _assignment
from gpukm.backends.numpy import projection, reference, sums, survey, transfer
from gpukm.backends.numpy import sparsify as _sparsify
from gpukm.backends.numpy.clusters import NumpyClusters
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.seeding import NumpyPotential
from gpukm.backends.protocol import Block, HostArray, Stopping


class NumpyBackend(Cpu):
    holds = transfer.holds
    adopt = transfer.adopt
    zeros = transfer.zeros
    to_device = transfer.to_device
    to_host = transfer.to_host
    stream = transfer.stream
    take = transfer.take
    extent = survey.extent
    total = survey.total
    costs = reference.costs
    distances = reference.distances
    add_rows = sums.add_rows
    state_bytes = _assignment.state_bytes
    signs = projection.signs
    project = projection.project
    magnitudes = _sparsify.magnitudes
    sparsify = _sparsify.sparsify

    def assignment(
        self, block: Block, k: int, labels: HostArray | None = None, *, prune: bool = False
    ) -> _assignment.NumpyAssignment:
        return _assignment.NumpyAssignment(self, block, k, labels, prune)

    def clusters(self, centers: HostArray, grid: Grid, stopping: Stopping) -> NumpyClusters:
        return NumpyClusters(self, centers, grid, stopping)

    def potential(self, sample: Block, uniforms: HostArray) -> NumpyPotential:
        return NumpyPotential(self, sample, uniforms)
