"""Density methods: clusters of any shape, with noise between them."""
