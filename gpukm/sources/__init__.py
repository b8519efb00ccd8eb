"""X as the user gave it, behind one interface: a `Source`, whose rows can be read in order.

Arrays, frames and functions are here. The readers in `io/` are sources too.
"""
