"""The CUDA backend: the kernels of kernels/, run through CuPy."""

from gpukm.backends.cuda import assignment as _assignment
from gpukm.backends.cuda import projection, reference, sums, survey, transfer
from gpukm.backends.cuda import sparsify as _sparsify
from gpukm.backends.cuda.clusters import CudaClusters
from gpukm.backends.cuda.device import Gpu
from gpukm.backends.cuda.screen_choice import screen_for
from gpukm.backends.cuda.seeding import CudaPotential
from gpukm.backends.fixed_point import Grid
from gpukm.backends.protocol import Array, Block, HostArray, Stopping


class CudaBackend(Gpu):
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
        self, block: Block, k: int, labels: Array | None = None, *, prune: bool = False
    ) -> _assignment.CudaAssignment:
        screen = screen_for(self, block.rows, k)
        return _assignment.CudaAssignment(self, block, screen, labels, prune)

    def clusters(self, centers: HostArray, grid: Grid, stopping: Stopping) -> CudaClusters:
        return CudaClusters(self, centers, grid, stopping)

    def potential(self, sample: Block, uniforms: HostArray) -> CudaPotential:
        return CudaPotential(self, sample, uniforms)
