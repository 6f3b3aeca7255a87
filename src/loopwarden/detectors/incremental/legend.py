"""Says by name what the numbers of a stored classifier stand for.

Columns and weights are numbered by the counts, traits and kinds of tag that a release has. With
its legend beside it, a classifier can be read by a release that has more, or has them in another
order.
"""

import numpy as np

from loopwarden.base.arrays import NONE, Array
from loopwarden.base.records import Record
from loopwarden.core.plant import Plant
from loopwarden.detectors.incremental.features import FAMILIES, FAMILY_OF, Trait
from loopwarden.windows.traffic import Count


class Legend(Record):
    """The position of each count and trait, and the family of each measure."""

    counts: dict[str, int]
    traits: dict[str, int]
    families: dict[str, int]

    @classmethod
    def present(cls) -> "Legend":
        counts, traits = ({each.name.lower(): each.value for each in own} for own in (Count, Trait))
        return cls(counts=counts, traits=traits, families=FAMILY_OF)

    def columns(self, plant: Plant) -> Array:
        """For each stored column, its present number."""
        counts = [Count[name.upper()] for name in sorted(self.counts, key=self.counts.__getitem__)]
        traits = [Trait[name.upper()] for name in sorted(self.traits, key=self.traits.__getitem__)]
        of_devices = np.arange(len(plant.devices))[:, None] * len(Count) + counts
        of_tags = np.arange(len(plant.tags))[:, None] * len(Trait) + traits
        return np.append(of_devices, len(plant.devices) * len(Count) + of_tags)

    def stored_families(self) -> Array:
        """For each present family, its stored number, or NONE."""
        stored = np.full(len(FAMILIES), NONE)
        for measure, family in self.families.items():
            stored[FAMILY_OF[measure]] = family
        return stored
