"""Merging clusters from the bottom up."""
