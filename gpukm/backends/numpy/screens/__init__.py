"""Fast estimates of distances, with error bounds, that leave few pairs to recheck."""
