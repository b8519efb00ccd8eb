"""All that opens an earlier release's models, checkpoints and pickles.

A migration turns what was stored into what this release would store. It works on headers and
arrays, and keeps its own copy of any old rule, so that changes elsewhere cannot alter it.
"""
