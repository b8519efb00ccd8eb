"""Neighbour searches among the rows, shared by the density methods and by hierarchies."""
