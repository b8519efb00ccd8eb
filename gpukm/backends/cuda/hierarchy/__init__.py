"""Agglomerative clustering: finding each cluster's nearest, and merging pairs."""
