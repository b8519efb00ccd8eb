"""The examples and the README's code run."""

import os
import re
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

from tests.data import real_file

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    ("mnist", "medoids    manhattan cost", "centres.png"),
    ("colours", "273,280 pixels in 16 colours", "colours.png"),
    ("choosing", "Any shape, HDBSCAN: 2 clusters", "methods.png"),
    ("topics", "turtle, screen", None),
    ("larger_than_memory", "the same bits: True", None),
    ("curation", "500 near-duplicates removed, 5000 rows left", None),
]


def output_of(*command, folder, **environment):
    environment = os.environ | {"PYTHONPATH": ""} | environment
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.parametrize(("name", "expected", "picture"), EXAMPLES)
def test_example(name, expected, picture, tmp_path):
    assert expected in output_of(sys.executable, ROOT / "examples" / f"{name}.py", folder=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ([picture] if picture else [])


def test_an_index_trained_by_gpukm_is_as_good_as_faisss_own(tmp_path):
    output = output_of(sys.executable, ROOT / "examples" / "vector_index.py", folder=tmp_path)
    theirs, ours = (list(map(float, re.findall(r"\d\.\d+", line))) for line in output.splitlines())
    assert ours[0] > theirs[0] - 0.05  # the recall of 500 queries varies by about 0.02
    assert ours[1] < 1.2 * theirs[1]


def test_bertopic_gets_a_share_for_each_topic(monkeypatch):
    for optional in ("umap", "sentence_transformers", "transformers"):  # a minute to import
        monkeypatch.setitem(sys.modules, optional, None)
    with warnings.catch_warnings(action="ignore"):
        ran = runpy.run_path(str(ROOT / "examples" / "bertopic_shares.py"))
    model, topics, shares = ran["topic_model"], np.array(ran["topics"]), ran["shares"]
    assert shares.shape == (300, 3)
    assert -1 in topics
    assert -1 not in ran["assigned"]
    assert (topics != model.hdbscan_model.labels_).any(), "BERTopic has renumbered the clusters"
    np.testing.assert_array_equal(shares.argmax(axis=1)[topics >= 0], topics[topics >= 0])
    np.testing.assert_allclose(ran["shares_of_new"](model, ran["embeddings"]), shares)
    model.merge_topics(ran["documents"], [1, 2])
    assert model.probabilities_.shape == (300, 2)
    np.testing.assert_allclose(ran["shares_of_new"](model, ran["embeddings"]), model.probabilities_)


def test_every_method_on_all_of_mnist(tmp_path):
    script = ROOT / "examples" / "mnist.py"
    output = output_of(sys.executable, script, real_file("mnist.npz"), folder=tmp_path)
    lloyd, fekm, *others = map(float, re.findall(r"euclidean cost (\S+),", output))
    assert lloyd == fekm
    assert max(others) < 1.03 * lloyd


def test_the_readmes_code(tmp_path):
    code = "\n".join(
        re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    )
    assert "1797" in output_of(sys.executable, "-c", code, folder=tmp_path)
