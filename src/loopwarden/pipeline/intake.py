"""From chunks or rows to blocks, for `detect` and `watch` alike.

A chunk is decoded into batches, and the timeline turns those into blocks. On the way, it is counted
how much of the input belonged to the model's plant, so that quiet is never claimed for more.
"""

from collections.abc import Callable, Iterator

import numpy as np

from loopwarden.base.arrays import NONE
from loopwarden.base.errors import InputError
from loopwarden.base.progress import Progress
from loopwarden.base.text import listed
from loopwarden.capture.captures import Captures
from loopwarden.capture.merging import Chunk
from loopwarden.core.hosts import Hosts
from loopwarden.core.incidents import Interval
from loopwarden.core.plant import Plant
from loopwarden.core.tables import Batch, Transport
from loopwarden.pipeline.census import Totals
from loopwarden.pipeline.inputs import Dataset
from loopwarden.pipeline.reading import Reading, no_messages, reading_of, reading_of_exports
from loopwarden.protocols.decoder import Decoder
from loopwarden.windows.timeline import Block, Records, Timeline


class Intake:
    """Chunks or rows in, blocks out, wherever they come from."""

    def __init__(self, plant: Plant, hosts: Hosts | None, totals: Totals | None = None) -> None:
        """Without `hosts` it takes rows."""
        self.judged = self.windows = 0  # Messages of known devices, or values of known tags.
        self.laps: list[Interval] = []  # The time that each run of the clock covered.
        self.is_seen = np.zeros(len(plant.tags), bool)
        self.totals, self.timeline = totals or Totals(), Timeline(plant)
        self._plant = plant
        ports, streams = plant.description.ports, plant.description.streams
        self._decoder = Decoder(hosts, ports, streams, plant.devices) if hosts else None

    def decode(self, chunk: Chunk, is_counted: bool = True) -> Iterator[Batch]:
        assert self._decoder
        batches = self._decoder.decode(chunk)
        return map(self.totals.observe, batches) if is_counted else batches

    def push(self, records: Records) -> Iterator[Block]:
        return map(self._account, self.timeline.push(records))

    def finish(self) -> Iterator[Block]:
        return map(self._account, self.timeline.finish())

    def _account(self, block: Block) -> Block:
        if self._decoder:
            messages = block.batch.messages
            packets = block.batch.packets
            is_known = block.devices != NONE
            if not is_known.all():  # A broadcast is to all devices.
                is_known |= (packets["transport"] == Transport.UDP) & (
                    packets["server"] & 255 == 255
                )
            is_judged = is_known[messages["packet"][~messages["inner"]]]
        else:
            is_judged = ~np.isnan(block.samples["value"])
        self.judged += int(np.count_nonzero(is_judged))
        if len(block.windows):
            self._note_windows(block)
        return block

    def _note_windows(self, block: Block) -> None:
        self.windows += len(block.windows)
        self.is_seen |= block.cells["time"][-1] > 0
        laps, times = block.windows["lap"], block.windows["time"]
        for lap in range(laps[0], laps[-1] + 1):
            first, last = times[laps == lap][[0, -1]].tolist()
            self.laps[lap:] = [
                (self.laps[lap][0] if lap < len(self.laps) else first, last + self._plant.window)
            ]


class Feed(Intake):
    """One pass over some files."""

    def __init__(self, plant: Plant, source: Dataset) -> None:
        super().__init__(plant, source.hosts if isinstance(source, Captures) else None)
        self.source = source
        self._merger = source.merger() if isinstance(source, Captures) else None

    def blocks(
        self, progress: Progress, stage: str, pause: Callable[[], None] = lambda: None
    ) -> Iterator[Block]:
        """Ends with an InputError if the source holds nothing of this plant.

        `pause` is called wherever a snapshot could go on with the pass.
        """
        source = self.source
        advance = progress(stage, source.size)
        if isinstance(source, Captures):
            assert self._merger
            for chunk in source.chunks(self._merger, advance):
                for batch in self.decode(chunk):
                    yield from self.push(batch)
                pause()
        else:
            for rows in source.rows(self._plant.tags, advance):
                yield from self.push(rows)
        yield from self.finish()
        if not self.judged:
            raise self._nothing_to_judge()

    def _nothing_to_judge(self) -> InputError:
        plant, source = self._plant, self.source
        if not isinstance(source, Captures):
            names = listed([tag.name for tag in plant.tags])
            lack = f"it has no usable value of any tag of the model ({names})"
        elif self.totals.messages:
            names = listed(plant.devices)
            lack = f"none of its messages is to or from a device of the model ({names})"
        else:
            return no_messages(source, self.totals, plant.description.ports)
        return InputError(f"{source}: {lack}. Is it from another plant?")

    def reading(self) -> Reading:
        clock = self.timeline.clock.report()
        if isinstance(self.source, Captures):
            return reading_of(self.source, self.totals, clock)
        return reading_of_exports(self.source, clock)
