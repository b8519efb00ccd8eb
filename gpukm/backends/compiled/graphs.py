"""The work on graphs and trees, by kernels/cpu/graphs/. numpy/graphs/ describes each operation."""

from typing import Any

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed
from gpukm.backends.compiled.library import extension
from gpukm.backends.numpy.graphs.condensed_tree import CondensedTree
from gpukm.backends.numpy.graphs.forest import Forest, Neighborhoods
from gpukm.backends.numpy.graphs.graph import Graph, sums_by
from gpukm.backends.numpy.graphs.leiden import gain_of, schedule
from gpukm.backends.numpy.graphs.nearest_clusters import NearestClusters
from gpukm.backends.protocol import HostArray, Linkage, OnProgress


def first_equal(cpu: CompiledCpu, keys: HostArray) -> HostArray:
    firsts = np.empty(len(keys), np.int32)
    extension.first_equal(cpu.map_tasks, packed(keys).view(np.uint64), firsts)
    return firsts


def sort_edges(cpu: CompiledCpu, edges: HostArray, weights: HostArray) -> None:
    extension.sort_edges(cpu.map_tasks, edges, weights)


def merge_table(_: CompiledCpu, edges: HostArray) -> HostArray:
    table = np.empty((len(edges), 3), np.int32)
    extension.merge_table(packed(edges, np.int32), table)
    return table


class CompiledForest(Forest):
    def __init__(self, cpu: CompiledCpu, order: HostArray, near: Neighborhoods) -> None:
        n = self.count = len(order)
        self.components, self._queries = np.empty((2, n), np.int32)
        self.edges, self.weights = np.empty((n - 1, 2), np.int32), np.empty(n - 1)
        # The kernels use these in place.
        self._arrays = packed(order, np.int32), *near, self.components, self.edges, self.weights
        self._tasks, self._kernels = cpu.map_tasks, extension.Forest(cpu.map_tasks, *self._arrays)

    def unsettled(self) -> tuple[HostArray, HostArray]:
        ceilings = np.empty(self.count)
        count = self._kernels.unsettled(self._tasks, ceilings, self._queries)
        return self._queries[:count], ceilings

    def join(self, queries: HostArray, ceilings: HostArray, reached: HostArray) -> None:
        self._kernels.join(self._tasks, queries, ceilings, reached)
        self.count = self._kernels.count


def forest(cpu: CompiledCpu, order: HostArray, near: Neighborhoods) -> Forest:
    return CompiledForest(cpu, order, near)


def condensed_tree(
    cpu: CompiledCpu, edges: HostArray, weights: HostArray, min_cluster_size: int
) -> CondensedTree:
    n = len(edges) + 1
    given = packed(edges, np.int32), packed(weights), min(min_cluster_size, n + 1)
    rows = np.empty(n, np.int32), np.empty(n)
    return CondensedTree._make(extension.condensed_tree(cpu.map_tasks, *given, *rows) + rows)


def excess_of_mass(_: CompiledCpu, tree: CondensedTree, allowed: HostArray) -> HostArray:
    extension.excess_of_mass(tree.parents, tree.stabilities, chosen := allowed.copy())
    return chosen


def nearest_clusters(cpu: CompiledCpu, parents: HostArray, heights: HostArray) -> NearestClusters:
    return extension.NearestClusters(cpu.map_tasks, parents, heights)


def spanning_links(_: CompiledCpu, n: int, links: HostArray) -> HostArray:
    extension.spanning_links(n, packed(links), chosen := np.empty(len(links), bool))
    return chosen


def linked_merges(
    cpu: CompiledCpu,
    n: int,
    links: HostArray,
    values: HostArray,
    linkage: Linkage,
    on_progress: OnProgress,
) -> tuple[HostArray, HostArray]:
    found = np.empty(n - 1, np.int32), np.empty(n - 1)
    given = int(linkage), packed(links), packed(values)
    _merge_all(cpu, extension.LinkedMerges(cpu.map_tasks, *given, *found), n - 1, on_progress)
    return found


def table_merges(
    cpu: CompiledCpu, table: HostArray, sizes: HostArray, linkage: Linkage, on_progress: OnProgress
) -> tuple[HostArray, HostArray]:
    count = len(sizes) - 1
    found = np.empty((count, 2), np.int32), np.empty(count)
    merges = extension.TableMerges(cpu.map_tasks, int(linkage), table, packed(sizes), *found)
    _merge_all(cpu, merges, count, on_progress)
    return found


def _merge_all(cpu: CompiledCpu, merges: Any, count: int, on_progress: OnProgress) -> None:
    done = 0
    while done < count:  # Ctrl-C is noticed between calls
        cpu.check_cancelled()
        done = merges.run(cpu.map_tasks)
        on_progress(done / count)


def move_nodes(
    cpu: CompiledCpu, graph: Graph, order: HostArray, labels: HostArray, resolution: float
) -> HostArray:
    moved = labels.astype(np.int32)
    mover = extension.NodeMover(*graph, order, moved, *gain_of(graph, resolution), *schedule(graph))
    while not mover.run(cpu.map_tasks):  # Ctrl-C is noticed between calls
        cpu.check_cancelled()
    return moved


def refine(
    cpu: CompiledCpu, graph: Graph, order: HostArray, labels: HostArray, resolution: float
) -> HostArray:
    parts, count = np.empty(graph.n, np.int32), int(labels.max()) + 1
    extension.refine(
        cpu.map_tasks, *graph, order, labels, count, *gain_of(graph, resolution), parts
    )
    return parts


def aggregate(cpu: CompiledCpu, graph: Graph, groups: HostArray, count: int) -> Graph:
    offsets = np.empty(count + 1, np.int64)
    neighbors, weights = extension.aggregate(cpu.map_tasks, *graph[:3], groups, offsets)
    return Graph(offsets, neighbors, weights, sums_by(groups, graph.degrees, count))
