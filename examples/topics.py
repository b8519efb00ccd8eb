"""Finds and names the topics of some texts.   python examples/topics.py [FILE [EMBEDDINGS.npy]]

FILE has a document on each line. Without one, the documents are the docstrings of Python's own
library. They are compared by their words, or by their rows of EMBEDDINGS, which a sentence encoder
makes, and which give better topics.
"""

import ast
import sys
import sysconfig
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import gpukm

if len(sys.argv) > 1:
    documents = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
else:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    nodes = (node for path in modules for node in ast.walk(ast.parse(path.read_bytes())))
    named = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef))
    documents = sorted({text for node in named if len(text := ast.get_docstring(node) or "") > 80})

vectorizer = TfidfVectorizer(stop_words="english", token_pattern="[a-z]{3,}", min_df=3, max_df=0.2)
words = vectorizer.fit_transform(documents)
X = np.load(sys.argv[2]) if len(sys.argv) > 2 else words

# No k is needed. For finer topics from the same graph: model.select(resolution=3), or (k=50).
model = gpukm.fit(X, method="leiden", metric="cosine", random_state=0)
print(f"{len(documents):,} documents, {model.n_clusters} topics")

graph, vocabulary, usual = model.graph, vectorizer.get_feature_names_out(), words.mean(axis=0).A1
for topic in np.argsort(-model.sizes):
    members = np.flatnonzero(model.labels == topic)
    # Its name is the words that it uses most beyond the usual; its example, the best linked text.
    name = vocabulary[np.argsort(usual - words[members].mean(axis=0).A1)[:5]]
    example = documents[members[graph[members][:, members].sum(axis=1).argmax()]]
    print(f"{len(members):>6}  {', '.join(name):<50}  {' '.join(example.split())[:60]}")
