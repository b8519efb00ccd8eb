"""Clusters of a graph: that of the rows' nearest neighbours, or the user's own."""
