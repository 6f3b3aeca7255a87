"""The types in which arrays are passed around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Row: TypeAlias = Any  # One record of a table. Writing to it writes to the table.

NONE = -1  # In any column of indexes, addresses or codes.
