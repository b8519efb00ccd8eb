"""Compiling kernels, and passing them arguments."""
