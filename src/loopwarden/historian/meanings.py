"""What the cells of each column mean: readings, states in words, labels or remarks."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from loopwarden.base.arrays import Array
from loopwarden.historian.cells import FREE_TEXT, NUMBER, WORD
from loopwarden.historian.columns import is_label, plain

MAX_STATES = 32  # A column with more different words holds remarks.

_OFF = "off false no closed close stopped stop inactive idle disabled manual low aus zu"
_ON = "on true yes open opened running run started start active enabled auto automatic high ein auf"
_SWITCHED = dict.fromkeys(_OFF.split(), 0) | dict.fromkeys(_ON.split(), 1)
_NORMAL, _ATTACK = {"normal", "natural", "benign"}, {"attack", "anomaly", "abnormal", "malicious"}


class Tally:
    """Counts what each column holds."""

    def __init__(self) -> None:
        self._counts: dict[int, Counter[int]] = defaultdict(Counter)

    def add(self, tags: Array, holds: Array) -> None:
        is_number = holds == NUMBER
        tags = np.broadcast_to(tags, holds.shape)
        numbers = np.bincount(tags[is_number])
        for tag in np.flatnonzero(numbers).tolist():
            self._counts[tag][NUMBER] += int(numbers[tag])
        is_text = holds >= FREE_TEXT
        pairs = tags[is_text].astype(np.int64) << 16 | holds[is_text]
        for pair, count in zip(*np.unique(pairs, return_counts=True), strict=True):
            self._counts[int(pair) >> 16][int(pair) & 0xFFFF] += int(count)

    def meaning(self, tag: int, name: str, spellings: list[str]) -> "Meaning":
        counts = self._counts[tag]
        words = {spellings[code - WORD]: code for code in counts if code >= WORD}
        return Meaning(name, words, counts[NUMBER], counts.total() - counts[NUMBER])


class Meaning:
    """What one column holds, and the numbers that its words stand for."""

    def __init__(self, name: str, words: dict[str, int], numbers: int, texts: int) -> None:
        self.name, self.words = name, words  # Each with its code.
        said = {plain(word) for word in words}
        self.is_label = is_label(name) or (bool(said & _ATTACK) and said <= _NORMAL | _ATTACK)
        # A word among numbers says why there is no number.
        self._is_worded = texts > numbers
        is_remark = self._is_worded and not 0 < len(words) <= MAX_STATES
        self.is_tag = numbers + texts > 0 and not self.is_label and not is_remark

    def states(self, known: Iterable[tuple[str, int]] = ()) -> dict[str, int]:
        """A number for each word. Those that a model knows keep theirs."""
        states = dict(known)
        spelled = {word.casefold() for word in states}
        new = sorted((word for word in self.words if word.casefold() not in spelled), key=plain)
        if not (self._is_worded or states):
            return {word: _SWITCHED[plain(word)] for word in new if plain(word) in _SWITCHED}
        for word in new:
            states[word] = _SWITCHED.get(plain(word), _next_state(states.values()))
        return states

    def marks_attack(self, numbers: Array, holds: Array) -> Array:
        """Which of this label's cells say that their row is not normal."""
        title = plain(self.name)
        if title == "changepoint":
            return np.zeros(len(numbers), bool)
        hostile = [
            code
            for word, code in self.words.items()
            if plain(word) not in _NORMAL and _SWITCHED.get(plain(word), 1)
        ]
        # WADI's title says that 1 is no attack. BATADAL has -999 for unknown.
        by_number = numbers == -1 if "noattack" in title else numbers > 0
        marked: Array = np.isin(holds, hostile) | (by_number & (holds == NUMBER))
        return marked


def _next_state(taken: Iterable[int]) -> int:
    return max([1, *taken]) + 1
