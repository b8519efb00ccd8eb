"""Models and checkpoints on disk. docs/formats.md describes both."""
