"""The one linear system that every figure comes from.

Probability flows into a set of states, moves among them, and leaks out. The *occupation* `x` is the
expected time spent in each state: `x (-G) = inflow`, with `G` the generator's block for the set.
The diagonal of `G` is never stored, since adding a rate of 1e-6 to one of 1e2 loses half its
digits. The leak is kept on its own instead.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from loopwarden.base.errors import InputError
from loopwarden.markov.arrays import Floats


class UnsolvableError(InputError):
    """No method can vouch for a figure, so none is given."""


class Rows(NamedTuple):
    """A sparse matrix for kernels. Unsigned indices spare Numba its test for negative ones."""

    starts: NDArray[np.uint32]
    column: NDArray[np.uint32]
    value: Floats

    @staticmethod
    def of(matrix: Any) -> "Rows":
        starts, column = (
            indices.astype(np.int32, copy=False).view(np.uint32)
            for indices in (matrix.indptr, matrix.indices)
        )
        return Rows(starts, column, matrix.data)

    def matrix(self, columns: int) -> csr_array:
        arrays = (self.value, self.column.view(np.int32), self.starts.view(np.int32))
        return csr_array(arrays, shape=(len(self.starts) - 1, columns))


class System(NamedTuple):
    """States that the chain is sure to leave in the end."""

    rates: csr_array
    """Between different states of the set."""
    leak: Floats
    """The rate from each state to those outside the set."""

    @property
    def size(self) -> int:
        return len(self.leak)

    def total_rates(self) -> Floats:
        total: Floats = self.rates @ np.ones(self.size) + self.leak
        return total
