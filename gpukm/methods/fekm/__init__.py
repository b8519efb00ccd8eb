"""Exact k-means in few passes over the data."""
