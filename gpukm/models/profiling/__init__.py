"""How a `Profile` is computed and printed."""
