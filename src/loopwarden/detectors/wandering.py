"""Tells the tags that drift, such as a warming motor, whose range says little of their future."""

import numpy as np

from loopwarden.base.arrays import Array

QUARTERS = 4
_SHARE = 0.35  # Of a tag's variance, that lies between the quarters of training.


def wanders(counts: Array, sums: Array, squares: Array) -> Array:
    """From the number, sum and sum of squares of values, by quarter and tag."""
    correction = sums.sum(axis=0) ** 2 / np.maximum(counts.sum(axis=0), 1)
    between = (sums**2 / np.maximum(counts, 1)).sum(axis=0) - correction
    mask: Array = between > _SHARE * (squares.sum(axis=0) - correction)
    return mask
