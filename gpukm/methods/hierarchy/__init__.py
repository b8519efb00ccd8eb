"""Agglomerative clustering, by each of SciPy's linkages, of all pairs or along a graph."""
