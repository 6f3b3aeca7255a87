"""Words for people: counts, durations, and untrusted text made safe to show."""

from collections.abc import Sequence


def printable(text: str) -> str:
    r"""`text` with control characters spelled out, so that it cannot steer a terminal.

    >>> print(printable("LIT\x1b[2J101"))
    LIT\x1b[2J101
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def inert(text: str) -> str:
    """`text` as a cell that no spreadsheet takes for a formula.

    >>> inert("=cmd()"), inert("LIT101")
    ("'=cmd()", 'LIT101')
    """
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "packet"), counted(1200, "packet")
    ('1 packet', '1,200 packets')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Sequence[str], most: int = 4) -> str:
    """
    >>> listed(["a", "b"]), listed(list("abcdef"), most=2)
    ('a and b', 'a, b and 4 more')
    """
    shown = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def duration(seconds: float) -> str:
    """
    >>> duration(0.25), duration(40), duration(600), duration(9000)
    ('0.25 s', '40 s', '10 min', '2.5 h')
    """
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 2), ("min", 60, 2)):
        if seconds >= size * least:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def number(value: float) -> str:
    """A reading with the digits that an operator's screen would show.

    >>> number(512.3456), number(65535.0), number(0.012345)
    ('512.3', '65535', '0.01235')
    """
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
