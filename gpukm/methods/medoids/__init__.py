"""k-medoids: clusters whose centres are rows."""
