"""Rows among themselves: what the density methods and hierarchical clustering share."""
