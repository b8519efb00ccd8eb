"""A notebook in a real Jupyter kernel."""

import pytest

pytestmark = pytest.mark.slow

SETUP = """
import pickle
import numpy as np
import pandas as pd
import gpukm

random = np.random.default_rng(0)
rows = random.normal(size=(300, 4)) + 8 * np.eye(4)[np.arange(300) % 3]
frame = pd.DataFrame(rows, columns=list("abcd"))
shuffled = frame[list("dcba")].assign(id=[f"row {i}" for i in range(300)])
model = gpukm.fit(frame, 3, random_state=0)
choice = gpukm.choose_k(frame, range(2, 6), random_state=0)
"""
# Each cell, in order, with the pictures that it shows.
PICTURES = {
    "gpukm.plot.clusters(model, shuffled)": 1,
    "gpukm.plot.centers(model)": 1,
    "gpukm.plot.convergence(model)": 1,
    "gpukm.plot.choice(choice)": 1,
    "gpukm.plot.choice(choice);": 1,
    "figure = gpukm.plot.centers(model)": 1,
    "figure": 1,
    "figure.savefig('centers.png'); copy = pickle.dumps(figure)": 0,
    "display(gpukm.plot.centers(model))": 1,
    "gpukm.plot.centers(model)\ngpukm.plot.convergence(model)": 2,
    "for fit in choice.fits.values():\n    gpukm.plot.convergence(fit)": 4,
    "from matplotlib import pyplot\ngpukm.plot.centers(model)\npyplot.show()": 1,
    "gpukm.plot.centers(model, figure=pyplot.figure())": 1,
    "gpukm.plot.centers(model, figure=pyplot.figure().subfigures(1, 2)[0])": 1,
}
VALUES = {
    "bool((model.predict(shuffled) == model.labels).all())": "True",
    "bool((model.transform(shuffled) == model.transform(rows)).all())": "True",
    "choice.best_k": "3",
    "gpukm.KMeans(3).fit(frame)": "KMeans(n_clusters=3)",
}
MISSING = "model.predict(shuffled.drop(columns='b'))"


def test_a_notebook_shows_each_picture_once_and_finds_columns_by_name(tmp_path, monkeypatch):
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    monkeypatch.delenv("MPLBACKEND", raising=False)
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    cells = [new_code_cell(source) for source in (SETUP, *PICTURES, *VALUES, "choice")]
    cells.append(new_code_cell(MISSING, metadata={"tags": ["raises-exception"]}))
    notebook = new_notebook(cells=cells)
    NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = {cell.source: cell.outputs for cell in notebook.cells}

    def shown(source, kind):
        return [each.data[kind] for each in outputs[source] if kind in each.get("data", {})]

    assert {source: len(shown(source, "image/png")) for source in PICTURES} == PICTURES
    assert {source: shown(source, "text/plain")[0] for source in VALUES} == VALUES
    assert shown("choice", "text/html")[0].count("</tr>") == 5  # the headings, and each k
    assert outputs[MISSING][0].evalue == "X lacks the model's column 'b'"
