"""Every document's share in every topic, from BERTopic.   python examples/bertopic_shares.py

BERTopic's `calculate_probabilities=True` serves only the classes of the `hdbscan` package and cuML.
From any other it takes `probabilities_` as it is, so this subclass puts the n x k shares there.
"""

from typing import Self

import numpy as np
from bertopic import BERTopic
from bertopic.dimensionality import BaseDimensionalityReduction

import gpukm


class SoftHDBSCAN(gpukm.HDBSCAN):
    def fit(self, X: np.ndarray, y: object = None) -> Self:
        super().fit(X)
        self.probabilities_ = self.predict_proba(X)
        return self


def shares_of_new(topic_model: BERTopic, embeddings: np.ndarray) -> np.ndarray:
    """`transform` gives no probabilities. BERTopic renumbers and merges the clusters as topics."""
    shares = topic_model.hdbscan_model.predict_proba(topic_model.umap_model.transform(embeddings))
    topic_of = topic_model.topic_mapper_.get_mappings()
    topics = np.array([topic_of[label] for label in range(shares.shape[1])])
    return shares @ (topics[:, None] == np.arange(topics.max() + 1))


# Stand-ins for your documents and their embeddings, which need no UMAP. A tenth are scattered.
rng = np.random.default_rng(0)
subjects = np.repeat([0, 1, 2], [60, 90, 150])
documents = [["apple pie", "violin bow", "glacier ice"][subject] for subject in subjects]
embeddings = rng.normal(np.eye(3, 5)[subjects], rng.choice([0.05, 0.5], (300, 1), p=[0.9, 0.1]))

topic_model = BERTopic(hdbscan_model=SoftHDBSCAN(15), umap_model=BaseDimensionalityReduction())
topics, shares = topic_model.fit_transform(documents, embeddings)
assigned = topic_model.reduce_outliers(
    documents, topics, strategy="probabilities", probabilities=shares
)
print(f"shares of {shares.shape}; {topics.count(-1)} outliers, then {assigned.count(-1)}")
print("a new document:", shares_of_new(topic_model, np.array([[0.6, 0.4, 0, 0, 0]])).round(3))
