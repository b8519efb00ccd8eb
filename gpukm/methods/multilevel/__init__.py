"""Multilevel k-means, for a k of thousands to millions."""
