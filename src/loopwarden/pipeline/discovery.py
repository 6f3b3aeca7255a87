"""The first pass of learning: which devices and tags there are, and how often they are sampled."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from loopwarden.base.errors import InputError
from loopwarden.base.progress import Advance
from loopwarden.base.times import SECOND
from loopwarden.capture.captures import Captures
from loopwarden.core.hosts import Hosts
from loopwarden.core.plant import Description
from loopwarden.core.tables import Batch
from loopwarden.pipeline.census import Census, Conversation, Flow
from loopwarden.pipeline.reading import Reading, no_messages, reading_of, reading_of_exports
from loopwarden.protocols.decoder import Decoder
from loopwarden.site.file import Site
from loopwarden.tags.catalogue import list_tags
from loopwarden.tags.survey import Survey
from loopwarden.windows.clock import ClockReport
from loopwarden.windows.timeline import Records, window_for

if TYPE_CHECKING:
    from loopwarden.historian.exports import Exports

Item = TypeVar("Item")
_LONGEST_WINDOW = 86_400
_CLOCK_ERROR = 0.02  # A period this near a round one is meant to be it.


@dataclass(frozen=True)
class Discovery:
    """What the first pass of learning found, and how to make further passes."""

    description: Description
    hosts: Hosts
    batches: Callable[[Advance], Iterable[Records]]  # Another pass.
    reading: Callable[[ClockReport], Reading]
    conversations: list[Conversation] = field(default_factory=list)
    flows: list[Flow] = field(default_factory=list)  # The other traffic to or from a device.
    unseen_tags: list[str] = field(default_factory=list)  # Declared, and never in the input.


def discover_captures(
    captures: Captures, site: Site, earlier: Description | None, advance: Advance
) -> Discovery:
    known = earlier.ports if earlier else {}
    ports = {name: _united(known.get(name, ()), own) for name, own in site.ports.items()}
    old_streams = earlier.streams if earlier else ()

    def batches(advance: Advance) -> Iterable[Batch]:
        return Decoder(captures.hosts, ports, old_streams).batches(captures, advance)

    census, survey = Census(captures.hosts), Survey(str(captures), captures.hosts)
    decoder = Decoder(captures.hosts, ports, old_streams, recognises=True)
    for batch in decoder.batches(captures, advance):
        survey.observe(census.observe(batch))
    for name, port in decoder.recogniser.found if decoder.recogniser else ():
        ports[name] = (*ports[name], port)
    if not census.messages:
        raise no_messages(captures, census, ports)
    conversations = census.conversations()
    old_tags = earlier.tags if earlier else ()
    tags, unseen_tags = list_tags(survey, site, captures.hosts, infer=True, earlier=old_tags)
    if tuple(tags[: len(old_tags)]) != old_tags:
        raise InputError(
            "the site file changes tags of the model, which an update cannot; learn anew"
        )
    streams = {(each.producer, each.path): each for each in (*old_streams, *survey.streams())}
    description = Description(
        window_seconds=site.window or window_for(survey.polling_seconds()),
        learned_from="captures",
        ports=ports,
        streams=tuple(streams.values()),
        devices=tuple(map(captures.hosts.address, np.sort(survey.servers.keys[:, 0]))),
        clients=_united(
            each.client
            for each in conversations
            if each.requests or each.replies or each.unsolicited
        ),
        host_names=_names(site),
        allowances=site.allow,
        tags=tuple(tags),
    )
    if earlier and set(earlier.devices).isdisjoint(description.devices):
        raise InputError(
            f"{captures}: holds none of the model's devices. Is it from another plant?"
        )
    return Discovery(
        _continued(description, earlier),
        captures.hosts,
        batches,
        lambda clock: reading_of(captures, census, clock),
        conversations,
        [each for each in census.flows() if {each.client, each.server} & set(description.devices)],
        unseen_tags,
    )


def discover_exports(
    exports: "Exports", site: Site, earlier: Description | None, advance: Advance
) -> Discovery:
    from loopwarden.historian.catalogue import straddle_edges, survey

    if earlier and earlier.learned_from == "captures":
        raise InputError(
            f"{exports}: the model was learned from captures, so update it from captures"
        )
    tags, period, longest_pause, times = survey(
        exports, site.columns(), earlier.tags if earlier else (), advance
    )
    columns = {each.name.casefold() for each in exports.meanings}
    if earlier and columns.isdisjoint(tag.name.casefold() for tag in earlier.tags):
        raise InputError(f"{exports}: holds none of the model's tags. Is it from another plant?")
    # Relations between one row and the next need the same time between them in every window.
    is_even = 1 <= period <= _LONGEST_WINDOW and period % 1 == 0
    is_even &= abs(period / window_for(period) - 1) > _CLOCK_ERROR
    window = site.window or (period if is_even else window_for(period))
    description = Description(
        window_seconds=window,
        learned_from="exports",
        ports=site.ports,
        streams=(),
        devices=(),
        clients=(),
        host_names=_names(site),
        allowances=(),
        tags=tuple(tags),
        longest_pause_seconds=longest_pause,
        is_centred=straddle_edges(times, round(window * SECOND)),
    )
    return Discovery(
        _continued(description, earlier),
        Hosts(),
        lambda advance: exports.rows(tags, advance, for_learning=True),
        lambda clock: reading_of_exports(exports, clock),
        unseen_tags=[tag.name for tag in site.tag if tag.name.casefold() not in columns],
    )


def _names(site: Site) -> dict[str, str]:
    return {device.address: device.name for device in site.device if device.name}


def _united(*groups: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _continued(new: Description, earlier: Description | None) -> Description:
    if earlier is None:
        return new
    kept = {
        "window_seconds": earlier.window_seconds,
        "is_centred": earlier.is_centred,
        "devices": _united(earlier.devices, new.devices),
        "clients": _united(earlier.clients, new.clients),
        "host_names": earlier.host_names | new.host_names,
        "allowances": _united(earlier.allowances, new.allowances),
        "conventions": earlier.conventions,
        "longest_pause_seconds": max(earlier.longest_pause_seconds, new.longest_pause_seconds),
    }
    return new.model_copy(update=kept)
