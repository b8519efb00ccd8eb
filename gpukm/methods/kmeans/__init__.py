"""k-means on the rows themselves: exact, and from mini-batches."""
