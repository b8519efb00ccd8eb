"""Agglomerative clustering: Ward's, average, complete and single linkage."""
