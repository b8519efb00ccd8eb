"""`categorical`, `scale` and `missing`: what is done to the rows before any method sees them.

All of it runs on the host, in NumPy, so that every backend is given the same values.
"""
