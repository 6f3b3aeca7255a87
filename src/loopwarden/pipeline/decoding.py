"""Decodes captures or exports into a summary and, if asked, tables of messages and samples."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from loopwarden.base.arrays import Array
from loopwarden.base.errors import InputError
from loopwarden.base.files import PathName, refuse_to_overwrite
from loopwarden.base.progress import Progress, unseen
from loopwarden.base.times import iso
from loopwarden.capture.captures import Captures
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import Plant, Tag
from loopwarden.core.tables import Batch
from loopwarden.pipeline.census import Census, Conversation, Flow
from loopwarden.pipeline.inputs import Data, Options, open_dataset, sort_out
from loopwarden.pipeline.reading import Reading, reading_of, reading_of_exports
from loopwarden.protocols.decoder import Decoder
from loopwarden.site.file import Site
from loopwarden.site.kepware import load_site
from loopwarden.tags.catalogue import list_tags
from loopwarden.tags.survey import Survey
from loopwarden.tags.values import TagMap

if TYPE_CHECKING:
    import polars as pl

    from loopwarden.historian.exports import Exports
    from loopwarden.pipeline.table_files import Target


@dataclass(frozen=True)
class Decoded:
    """The result of `decode`."""

    reading: Reading
    samples: int
    unanswered: int  # Requests with no reply in the capture.
    conversations: list[Conversation]
    flows: list[Flow]
    tags: list[str] | None = None  # Of exports.
    kept: dict[str, list["pl.DataFrame"]] = field(default_factory=dict, repr=False, compare=False)

    def messages_frame(self) -> "pl.DataFrame":
        return self._frame("messages")

    def samples_frame(self) -> "pl.DataFrame":
        return self._frame("samples")

    def _frame(self, table: str) -> "pl.DataFrame":
        import polars as pl

        if table not in self.kept:
            raise ValueError(f"this table was not kept: call decode(..., {table}=True)")
        return pl.concat(self.kept[table])

    def record(self) -> dict[str, object]:
        reading = self.reading
        return {
            "packets": reading.packets,
            "messages": reading.messages,
            "samples": self.samples,
            "unanswered": self.unanswered,
            "start": None if reading.start is None else iso(reading.start),
            "end": None if reading.end is None else iso(reading.end),
            "devices": list(dict.fromkeys(each.server for each in self.conversations)),
            "clients": list(dict.fromkeys(each.client for each in self.conversations)),
            "conversations": [asdict(each) for each in self.conversations],
            "flows": [asdict(each) for each in self.flows],
            "skipped": reading.skipped,
            "notes": reading.notes,
            "unreadable": reading.unreadable,
        } | ({} if self.tags is None else {"rows": reading.rows, "tags": self.tags})


def decode(
    inputs: Data,
    *,
    messages: PathName | bool | None = None,
    samples: PathName | bool | None = None,
    site: PathName | None = None,
    model: PathName | None = None,
    progress: Progress = unseen,
    **options: Unpack[Options],
) -> Decoded:
    """Summarise the input, and write the tables that are named as `.csv` or `.parquet` files.

    A table for which `True` is given is kept in memory instead, as a frame of the result.
    Samples are as on the wire, one for each register, element or byte, unless `site` or `model`
    gives tags.
    """
    if site and model:
        raise InputError("give a site file or a model, not both: a model includes its site file")
    files, frames = sort_out(inputs)
    sources = [*files, *(Path(path) for path in (site, model) if path)]
    outputs = [Path(path) for path in (messages, samples) if path and path is not True]
    for path in outputs:
        refuse_to_overwrite(path, sources)
        if path.suffix.lower() not in (".csv", ".parquet"):
            raise InputError(f"{path}: a table's name must end in .csv or .parquet")
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError(f"{outputs[0]}: messages and samples need a file each")
    settings = load_site(Path(site) if site else None)
    plant = None
    if model:
        from loopwarden.model.file import load_model

        plant = load_model(Path(model)).plant
    conventions = (plant.description.conventions if plant else settings).with_those_of(options)
    source = open_dataset([*files, *frames], conventions, plant, progress)
    with ExitStack() as stack:
        tables = _Tables(messages, samples, stack)
        if isinstance(source, Captures):
            decoded = _decode_captures(
                source, settings if site or samples else None, plant, tables, progress
            )
        else:
            decoded = _decode_exports(source, settings, plant, tables, progress)
    return replace(decoded, kept=tables.kept)


class _Tables:
    def __init__(
        self, messages: PathName | bool | None, samples: PathName | bool | None, stack: ExitStack
    ) -> None:
        self.kept: dict[str, list[pl.DataFrame]] = {}
        self._targets = self._target("messages", messages), self._target("samples", samples)
        self._stack = stack
        self.add_messages: Callable[[Batch], None] = lambda batch: None
        self.add_samples: Callable[[Array, Array], None] = lambda times, samples: None

    def _target(self, table: str, given: PathName | bool | None) -> "Target | None":
        if given is True:
            return self.kept.setdefault(table, [])
        return Path(given) if given else None

    def open(self, hosts: Hosts, tags: Sequence[Tag]) -> None:
        messages, samples = self._targets
        if messages is not None or samples is not None:
            from loopwarden.pipeline.table_files import MessageTable, SampleTable

            if messages is not None:
                self.add_messages = MessageTable(messages, hosts, self._stack).add
            if samples is not None:
                self.add_samples = SampleTable(samples, tags, self._stack).add


def _decode_captures(
    captures: Captures, site: Site | None, plant: Plant | None, tables: _Tables, progress: Progress
) -> Decoded:
    ports = (plant.description if plant else site or Site()).ports
    decoder = Decoder(
        captures.hosts, ports, plant.description.streams if plant else (), recognises=not plant
    )
    tags = plant.tags if plant else _tags_on_the_wire(captures, site, progress) if site else None
    census, sample_count = Census(captures.hosts), 0
    tag_map = None if tags is None else TagMap(tags, captures.hosts)
    tables.open(captures.hosts, tags or ())
    for batch in decoder.batches(captures, progress("Decoding", captures.size)):
        tables.add_messages(census.observe(batch))
        if tag_map:
            samples = tag_map.samples(batch)
            sample_count += len(samples)
            tables.add_samples(batch.packets["time"], samples)
    sample_count = sample_count if tag_map else census.values
    reading = reading_of(captures, census)
    return Decoded(reading, sample_count, census.unanswered, census.conversations(), census.flows())


def _decode_exports(
    exports: "Exports", site: Site, plant: Plant | None, tables: _Tables, progress: Progress
) -> Decoded:
    from loopwarden.historian.catalogue import name_tags

    tags = plant.tags if plant else name_tags(exports, site.columns())
    tables.open(Hosts(), tags)
    sample_count = 0
    unheld = [tag.model_copy(update={"held": False}) for tag in tags]
    for rows in exports.rows(unheld, progress("Decoding", exports.size)):
        sample_count += len(rows.samples)
        tables.add_samples(rows.times, rows.samples)
    return Decoded(reading_of_exports(exports), sample_count, 0, [], [], [tag.name for tag in tags])


def _tags_on_the_wire(captures: Captures, site: Site, progress: Progress) -> list[Tag]:
    survey = Survey(str(captures), captures.hosts)
    decoder = Decoder(captures.hosts, site.ports, recognises=True)
    for batch in decoder.batches(captures, progress("Finding tags", captures.size)):
        survey.observe(batch)
    return list_tags(survey, site, captures.hosts, infer=False)[0]
