"""Gaussian mixtures, with no component skipped. This file defines the bits."""

import threading

import numpy as np

from gpukm.backends.mixture.components import FARTHEST, Components
from gpukm.backends.mixture.elementary import EXP_BITS, fixed_point_exp, log
from gpukm.backends.mixture.moments import ONE, MomentFormat, Moments, second_entries
from gpukm.backends.mixture.screen import Shape
from gpukm.backends.numpy.device import Cpu
from gpukm.backends.numpy.reference import ordered_sum
from gpukm.backends.protocol import Block, HostArray, Posterior
from gpukm.backends.spans import spans


def posterior(cpu: Cpu, rows: HostArray, components: Components) -> Posterior:
    n = len(rows)
    found = Posterior(np.empty(n, np.int32), np.empty(n), np.empty(n))

    def of_span(span: slice) -> None:
        for array, values in zip(found, _expect(rows[span], components)[1], strict=True):
            array[span] = values

    cpu.map_spans(of_span, n, _span_rows(cpu, components))
    return found


def responsibilities(cpu: Cpu, rows: HostArray, components: Components) -> HostArray:
    table = np.empty((len(rows), len(components.means)))

    def of_span(span: slice) -> None:
        table[span] = _expect(rows[span], components)[0]

    cpu.map_spans(of_span, len(rows), _span_rows(cpu, components))
    return table


def add_moments(cpu: Cpu, block: Block, components: Components, moments: Moments) -> HostArray:
    log_densities, lock = np.empty(len(block)), threading.Lock()

    def of_span(span: slice) -> None:
        table, found = _expect(block.rows[span], components)
        log_densities[span] = found.log_densities
        for component in np.flatnonzero(table.any(axis=0)).tolist():
            chosen = np.flatnonzero(table[:, component])
            own = table[chosen, component]
            _add_rows(cpu, block, span.start + chosen, own, component, moments, lock)

    cpu.map_spans(of_span, len(block), _span_rows(cpu, components))
    return log_densities


def add_labelled_moments(
    cpu: Cpu, block: Block, labels: HostArray, responsibilities: HostArray | None, moments: Moments
) -> None:
    lock = threading.Lock()

    def of_span(span: slice) -> None:
        for component in np.unique(labels[span]):
            chosen = span.start + np.flatnonzero(labels[span] == component)
            own = np.ones(len(chosen)) if responsibilities is None else responsibilities[chosen]
            _add_rows(cpu, block, chosen, own, component, moments, lock)

    cpu.map_spans(of_span, len(block), cpu.span_rows(32))


def _span_rows(cpu: Cpu, components: Components) -> int:
    return cpu.span_rows(32 * sum(components.means.shape), 1 << 22)


def _expect(rows: HostArray, components: Components) -> tuple[HostArray, Posterior]:
    """The E-step: the n x k responsibilities, and what follows from them."""
    log_probs = np.empty((len(rows), len(components.means)))
    for index, mean in enumerate(components.means):
        factor = components.factors[0 if components.shape == Shape.TIED else index]
        log_probs[:, index] = np.fmin(
            ordered_sum(np.square(_whitened(rows - mean, factor))), FARTHEST
        )
    log_probs = components.log_peaks - 0.5 * log_probs
    highest = log_probs.max(axis=1)
    table = fixed_point_exp(log_probs - highest[:, None])
    totals = table.sum(axis=1).astype(np.float64)
    log_densities = highest + log(totals * 2.0**-EXP_BITS)
    found = Posterior(log_probs.argmax(axis=1), 2.0**EXP_BITS / totals, log_densities)
    return table / totals[:, None], found


def _whitened(differences: HostArray, factor: HostArray) -> HostArray:
    if factor.ndim == 1:
        return differences * factor
    whitened = np.zeros(differences.shape[::-1])
    for column, values in enumerate(differences.T.copy()):
        whitened[column:] += factor[column, column:, None] * values
    return whitened.T.copy()


def _add_rows(
    cpu: Cpu,
    block: Block,
    chosen: HostArray,
    responsibilities: HostArray,
    component: int,
    moments: Moments,
    lock: threading.Lock,
) -> None:
    format, d, repeats = moments.format, block.rows.shape[1], np.ones(len(chosen), np.int64)
    if block.weights is not None:
        counted = block.weights[chosen] > 0
        chosen, responsibilities, repeats = (
            chosen[counted],
            responsibilities[counted],
            repeats[counted],
        )
        if format.weight_scale:
            responsibilities = responsibilities * (block.weights[chosen] * format.weight_scale)
        else:
            repeats = block.weights[chosen].astype(np.int64)
    a, b = second_entries(moments.shape, d)
    owner = 0 if moments.shape == Shape.TIED else component
    for span in spans(len(chosen), cpu.span_rows(32 * (len(a) + d))):
        v = np.full((span.stop - span.start, d + 1), ONE)
        v[:, :d] = (block.rows[chosen[span]] - moments.centers[component]) * format.scale
        weighted = responsibilities[span, None] * v
        firsts = _limb_sums(weighted[:, d:] * v, repeats[span], format)
        seconds = _limb_sums(weighted[:, a] * v[:, b], repeats[span], format)
        with lock:
            moments.firsts[:, component] += firsts
            moments.seconds[:, owner] += seconds


def _limb_sums(terms: HostArray, repeats: HostArray, format: MomentFormat) -> HostArray:
    sums = np.empty((format.limbs, terms.shape[1]), np.int64)
    for limb in reversed(range(format.limbs)):
        unit = 2.0 ** (limb * format.limb_bits)
        digits = np.rint(terms / unit)
        terms = terms - digits * unit
        sums[limb] = repeats @ digits.astype(np.int64)
    return sums
