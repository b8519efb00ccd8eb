"""Topics of sparse text.   python examples/topics.py [FILE]

FILE has a document on each line. Without one, the documents are the docstrings of Python's own
library.
"""

import inspect
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import gpukm

if len(sys.argv) > 1:
    documents = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
else:
    modules = map(import_module, ["calendar", "cmath", "logging", "math", "os", "socket", "typing"])
    members = (member for module in modules for member in vars(module).values())
    documents = sorted({inspect.getdoc(member) or "" for member in members if callable(member)})

vectorizer = TfidfVectorizer(stop_words="english", min_df=2, max_df=0.2)
X = vectorizer.fit_transform(documents)
words = vectorizer.get_feature_names_out()

result = gpukm.fit(X, 8, metric="cosine", n_init=3, random_state=0)
for size, center in zip(np.bincount(result.labels), result.centers, strict=True):
    print(f"{size:>6} documents:", *words[center.argsort()[:-8:-1]])
