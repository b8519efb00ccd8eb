"""Rows in blocks, wherever they are.

X goes one way in: `opening` makes it a `Source`, a `Session` puts that on a backend or a cluster,
and a `Dataset` gives its blocks to a method. pyproject.toml lists the layers.
"""
