"""Names the ways in which a mirror port is commonly set up wrong."""

from typing import NamedTuple

_LEAST_MESSAGES, _NOTABLE_SHARE = 20, 0.05


class Tally(NamedTuple):
    """What a mirror has delivered in some time."""

    packets: int = 0
    cut_short: int = 0
    requests: int = 0  # That want an answer.
    replies: int = 0
    paired: int = 0

    def since(self, earlier: "Tally") -> "Tally":
        return Tally(*(now - then for now, then in zip(self, earlier, strict=True)))

    def faults(self) -> list[str]:
        """
        >>> Tally(100, 0, 50, 0, 0).faults()[0][:34], Tally(200, 0, 50, 50, 50).faults()
        ('There are requests but no replies:', [])
        """
        found, unpaired = [], self.replies - self.paired
        if self.cut_short >= max(_LEAST_MESSAGES, _NOTABLE_SHARE * self.packets):
            found.append(
                f"{self.cut_short / self.packets:.0%} of the packets are cut short, which loses "
                "their messages: raise the snapshot length, or the mirror's limit of size"
            )
        elif self.requests >= _LEAST_MESSAGES and not self.replies:
            found.append(
                "There are requests but no replies: the mirror shows only one direction, or no "
                "device answers"
            )
        elif self.replies >= _LEAST_MESSAGES and not self.requests:
            found.append("There are replies but no requests: the mirror shows only one direction")
        elif unpaired >= max(_LEAST_MESSAGES, _NOTABLE_SHARE * self.replies):
            found.append(
                f"{unpaired / self.replies:.0%} of the replies lack their request: the mirror "
                "loses packets, or shows one direction of some links"
            )
        return found
