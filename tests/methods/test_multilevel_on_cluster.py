"""Multilevel k-means on worker processes."""

import numpy as np
import pytest

import gpukm
from gpukm.data.cluster import OnWorkers
from gpukm.methods.multilevel.exchange import Exchange
from gpukm.methods.multilevel.labels import ProbedLabels
from tests.data import blobs
from tests.data.test_dask import chunked, client, two_workers  # noqa: F401
from tests.oracles import assert_same_bits

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("dask"),
    pytest.mark.usefixtures("client"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
]

X, K = blobs(6000, 12, 40), 512
OPTIONS = {"method": "multilevel", "random_state": 0, "probes": 2, "tol": 0, "max_iter": 3}


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"exact_labels": False, "sample_weight": np.arange(6000) % 3}]
)
def test_it_gives_the_one_machine_bits(options):
    assert_same_bits(*(gpukm.fit(rows, K, **OPTIONS, **options) for rows in (chunked(X), X)))


def _forget(labels):
    ProbedLabels.__init__(labels, labels._layout, labels.local)


def test_a_worker_may_lose_its_state_at_any_step(monkeypatch):
    expected, ask, calls = gpukm.fit(X, K, **OPTIONS), Exchange._ask, []

    def forgetful(self, task, merge):
        calls.append(task.func.__name__)
        if len(calls) in (4, 7, 13):
            self.labels.each([_forget])
        if len(calls) % 2:  # and Dask may repeat any task
            ask(self, task, merge)
        return ask(self, task, merge)

    monkeypatch.setattr(Exchange, "_ask", forgetful)
    assert_same_bits(gpukm.fit(chunked(X), K, **OPTIONS), expected)
    assert {calls[number - 1] for number in (4, 7, 13)} == {"assign", "sums"}


def test_a_worker_gets_only_the_centres_that_it_probes_and_that_moved(monkeypatch):
    rows, each, sent = X + 1000 * (np.arange(6000) >= 3000)[:, None], OnWorkers.each, []

    def watched(self, tasks):
        tasks = [task for task, _ in zip(tasks, self.workers, strict=False)]
        if getattr(tasks[0], "func", None) is ProbedLabels.receive:
            sent.append([len(task.keywords["indices"]) for task in tasks])
        return each(self, tasks)

    monkeypatch.setattr(OnWorkers, "each", watched)

    gpukm.fit(chunked(rows, 3000), K, **OPTIONS | {"max_iter": 6})
    assert sum(sent[0]) == K
    assert len(sent[0]) == 2
    assert 0 < sum(sent[-1]) < K / 2
