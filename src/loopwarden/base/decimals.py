"""Numbers as people write them: with a decimal point or comma, and perhaps in groups of three."""

import polars as pl

_GROUPED = r"^[-+]?[1-9]\d{{0,2}}(\{}\d{{3}})+(\{}\d*)?$"
_DOUBTFUL = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SAMPLED_CELLS = 1 << 16


def is_doubtful(cells: pl.Series) -> pl.Series:
    """Which cells, like 1,234 and 1.234, could have a decimal mark or a thousands separator."""
    return _bare(cells).str.contains(_DOUBTFUL)


def has_decimal_commas(cells: pl.Series, delimiter: str) -> bool | None:
    """What some cells of a table with this delimiter show, or None if they show nothing.

    >>> [has_decimal_commas(pl.Series([cell]), "|") for cell in ("1,5", "1,234.5", "1,234")]
    [True, False, None]
    """
    sample = cells.gather_every(len(cells) // _SAMPLED_CELLS + 1)
    sample = sample.filter(sample.str.contains(r"^[-+\u2212]?[\d\s']*[.,][\d.,]*\d([eE].*|\s*%)?$"))
    # Of several marks, the last is the decimal one, unless they are all the same.
    is_grouped = sample.str.contains(r"\.\d+\.\d+$|,\d+,\d+$")
    telling = sample.filter(~sample.str.contains(_DOUBTFUL) & ~is_grouped)
    if len(telling):
        return 2 * int(telling.str.contains(r",\d+[^.,]*$").sum()) > len(telling)
    # Spreadsheets write semicolons because they write decimal commas.
    if delimiter == ";" and len(sample) and sample.str.contains(",", literal=True).all():
        return True
    return None


def first_doubtful_comma(cells: pl.Series) -> int | None:
    """The first cell that cannot be read where `has_decimal_commas` finds nothing."""
    with_commas = cells.str.contains(r"^[-+\u2212]?[1-9]\d{0,2}(,\d{3})+$").arg_true()
    return with_commas[0] if len(with_commas) else None


def read_numbers(cells: pl.Series, has_commas: bool) -> pl.Series:
    """Null where a cell is no number.

    >>> read_numbers(pl.Series(["1.234,5", "1 234", "two"]), has_commas=True).to_list()
    [1234.5, 1234.0, None]
    """
    group, mark = (".", ",") if has_commas else (",", ".")
    digits = _bare(cells)
    is_grouped = digits.str.contains(_GROUPED.format(group, mark))
    digits = digits.str.replace_all(group, "", literal=True).zip_with(is_grouped, digits)
    return digits.str.replace(",", ".").cast(pl.Float64, strict=False)


def _bare(cells: pl.Series) -> pl.Series:
    # Full-width digits are digits, but 10² is not 102.
    digits = (
        cells.str.replace_all(r"\p{No}", "?")
        .str.normalize("NFKC")
        .str.replace_all(r"[\s'%\x00]", "")
    )
    return digits.str.replace("\N{MINUS SIGN}", "-")
