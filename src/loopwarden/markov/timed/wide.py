"""Non-negative numbers that never underflow.

After a long silence one state may be 1e-5000 times as likely as another, and the next label may
then rule out all but that state. A wide number is `real * 2 ** imag`: a complex number is used only
as a pair of floats that Numba keeps in registers and NumPy in arrays. Ordinary numbers have the
exponent 0, so that the usual cost is one comparison.
"""

import math

import numpy as np
from numpy.typing import NDArray

from loopwarden.base.jit import stream_kernel

Wide = complex
Wides = NDArray[np.complex128]

# Mantissas stay within 2 ** +-STEP, so the product of two, or of one and a rate, is a normal float.
STEP = 300.0
_LARGE, _SMALL = 2.0**STEP, 2.0**-STEP


@stream_kernel
def widen(mantissa: float, exponent: float) -> Wide:
    while 0 < mantissa < _SMALL:
        mantissa, exponent = mantissa * _LARGE, exponent - STEP
    if mantissa > _LARGE:
        return complex(mantissa * _SMALL, exponent + STEP)
    return complex(mantissa, exponent)


@stream_kernel
def scaled(number: Wide, factor: float) -> Wide:
    return widen(number.real * factor, number.imag)


@stream_kernel
def times(first: Wide, second: Wide) -> Wide:
    """A product that may be added to others, and must be widened before it is multiplied again."""
    return complex(first.real * second.real, first.imag + second.imag)


@stream_kernel
def over(first: Wide, second: Wide) -> Wide:
    return widen(first.real / second.real, first.imag - second.imag)


@stream_kernel
def plus(first: Wide, second: Wide) -> Wide:
    if first.imag == second.imag:
        return complex(first.real + second.real, first.imag)
    if first.real == 0 or (second.real != 0 and second.imag > first.imag):
        first, second = second, first
    return complex(first.real + narrow(complex(second.real, second.imag - first.imag)), first.imag)


@stream_kernel
def narrow(number: Wide) -> float:
    """The nearest float, which may be 0."""
    if number.imag == 0:
        return number.real
    return math.ldexp(number.real, int(min(max(number.imag, -8 * STEP), 8 * STEP)))
