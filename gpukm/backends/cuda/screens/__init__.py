"""The screens: fast, approximate distances with an error bound.

A screen scores every pair of a row and a centre, and hands the scores to a reducer in the same
kernel. Labelling and the searches use the same screens, with different reducers.
"""
