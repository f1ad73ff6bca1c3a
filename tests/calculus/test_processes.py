"""Reduction of whole programs, where the generated ones do not reach."""

from calculus.reduction.processes import endings
from calculus.reduction.values import failure
from calculus.syntax.parser import parse_term


def test_a_channel_cannot_have_a_negative_capacity():
    [last] = endings(parse_term("nu(c, 0 - 1). c!(1)"), world=None)
    assert last.term == failure("arithmetic")
