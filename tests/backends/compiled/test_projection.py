"""The fast Hadamard transform gives the bits of the matrix product."""

from hypothesis import given
from hypothesis import strategies as st

from gpukm.backends.protocol import Block
from gpukm.methods.sketches.projection import Projection
from tests.backends.compiled.strategies import problems
from tests.backends.compiled.test_twins import assert_same


@given(problems(layouts=["dense"]), st.integers(0, 2**64 - 1), st.floats(0, 1))
def test_hadamard_projection(engine, twin, problem, key, share):
    block, d = Block(problem[0]), problem[0].shape[1]
    projection = Projection("hadamard", d, max(1, int(share * d)), key)
    assert_same(projection.on(engine)(block).rows, projection.on(twin)(block).rows)
