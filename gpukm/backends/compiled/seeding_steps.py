"""The sequential parts of k-means++, by kernels/cpu/seeding_steps.cpp."""

from typing import Any

import numpy as np

from gpukm.backends.compiled.device import CompiledCpu, packed
from gpukm.backends.compiled.library import extension
from gpukm.backends.numpy.seeding_steps import StepRule, Targets
from gpukm.backends.protocol import HostArray


def proposals(
    cpu: CompiledCpu, positions: HostArray, rates: HostArray, sample_key: int, key: int
) -> HostArray:
    given = packed(positions, np.int64), packed(rates), sample_key, key
    return extension.proposals(cpu.map_tasks, *given)


def greedy_steps(
    _: CompiledCpu,
    sample: Targets,
    batch: Targets,
    numbers: HostArray,
    thresholds: HostArray,
    rule: StepRule,
    next_number: int,
) -> tuple[HostArray, int]:
    queue = packed(numbers, np.int64), packed(thresholds)
    return extension.greedy_steps(_arrays(sample), _arrays(batch), *queue, *rule, next_number)


def _arrays(targets: Targets) -> tuple[Any, ...]:
    positions, weights, nearest, (offsets, rows, distances) = targets
    pairs = packed(offsets, np.int64), packed(rows, np.int32), packed(distances)
    return packed(positions, np.int64), packed(weights, np.float64), nearest, *pairs
