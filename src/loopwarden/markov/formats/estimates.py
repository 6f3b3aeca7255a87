"""Estimates as text, a batch at a time: JSON lines for programs, a table for people."""

from io import BytesIO

import numpy as np
import polars as pl

from loopwarden.base.text import printable
from loopwarden.markov.events import Events
from loopwarden.markov.formats.events import label_column
from loopwarden.markov.model import Model
from loopwarden.markov.timed.estimator import Estimates

DECIMALS = 4


class JsonLines:
    """Writes each estimate as a line of JSON."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def render(self, estimates: Estimates) -> memoryview:
        groups = {"attacks": estimates.attacks, "sets": estimates.sets, "states": estimates.states}
        records = pl.DataFrame(
            {
                "time": estimates.events.times,
                "label": label_column(estimates.events, self._model),
                "any_attack": estimates.any_attack,
            }
            | {key: pl.DataFrame(group).to_struct() for key, group in groups.items() if group}
        )
        records.write_ndjson(text := BytesIO())
        return text.getbuffer()


class Table:
    """Fixed columns, wide enough for all of `events`, with a heading above the first batch."""

    def __init__(self, model: Model, events: Events) -> None:
        self._labels = pl.Series([*map(printable, model.labels), "-"])
        self._states = pl.Series([printable(state) for state in model.states])
        self._time_width = int(np.max(_times(events).str.len_chars().to_numpy(), initial=0))
        self._label_width = int(self._labels.str.len_chars().to_numpy().max())
        self._has_heading = False
        # Rounding every probability to text is the slow part, and there are few possible results.
        steps = 10**DECIMALS
        self._rounded = pl.Series([f"{step / steps:.{DECIMALS}f}" for step in range(steps + 1)])

    def render(self, estimates: Estimates) -> memoryview:
        events, shares = estimates.events, [*estimates.attacks.items(), *estimates.sets.items()]
        if len(estimates.attacks) > 1:
            shares.insert(len(estimates.attacks), ("any attack", estimates.any_attack))
        columns = [
            ("time", self._time_width, _times(events)),
            ("label", self._label_width, self._labels.gather(events.labels)),
            *((printable(name), DECIMALS + 2, self._text(share)) for name, share in shares),
        ]
        if estimates.states:
            states = np.array(list(estimates.states.values()))
            names = self._states.gather(states.argmax(axis=0))
            columns.append(
                ("likeliest state", 0, names + " (" + self._text(states.max(axis=0)) + ")")
            )

        text, widths = BytesIO(), [max(len(name), width) for name, width, _ in columns[:-1]] + [0]
        if not self._has_heading:
            headings = (
                name.ljust(width) for (name, _, _), width in zip(columns, widths, strict=True)
            )
            text.write(("  ".join(headings) + "\n").encode())
            self._has_heading = True
        cells = [
            pl.lit(cell).str.pad_end(width)
            for (_, _, cell), width in zip(columns, widths, strict=True)
        ]
        lines = pl.select(pl.concat_str(cells, separator="  "))
        lines.write_csv(text, include_header=False, quote_style="never")
        return text.getbuffer()

    def _text(self, probabilities: np.ndarray) -> pl.Series:
        return self._rounded.gather(np.rint(probabilities * 10**DECIMALS).astype(np.int32))


def _times(events: Events) -> pl.Series:
    return pl.Series(events.times).cast(pl.String)
