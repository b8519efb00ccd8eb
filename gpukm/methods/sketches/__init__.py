"""k-means on a smaller, random stand-in for the rows."""
