"""The model of Gaussian mixtures."""
