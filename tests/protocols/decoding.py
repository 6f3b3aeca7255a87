"""Decodes scripted records without touching a file."""

from typing import NamedTuple

import numpy as np

from loopwarden.base.arrays import NONE
from loopwarden.capture.containers import FrameFinder
from loopwarden.capture.merging import Chunk
from loopwarden.core.hosts import Hosts
from loopwarden.core.tables import Access, Fault
from loopwarden.protocols import registry
from loopwarden.protocols.decoder import Decoder
from tests.frames import pcap


class Decoded(NamedTuple):
    packets: np.ndarray
    messages: np.ndarray
    values: list  # (access, table, address, values) for each span that has any
    hosts: Hosts

    @property
    def faults(self):
        return [Fault(fault) for fault in self.packets["fault"] if fault]


def decode(records, link=1, ports=(502,)):
    data = np.frombuffer(bytearray(pcap(records, link)), np.uint8)
    hosts = Hosts()
    decoder = Decoder(hosts, registry.default_ports() | {"modbus": ports})
    batches = list(decoder.decode(Chunk(data, FrameFinder().find(data)[0])))
    values = [
        (
            Access(span["access"]).name.lower(),
            registry.space_by_id(span["space"]).name,
            int(span["address"]),
            batch.words[span["values"] : span["values"] + span["count"]].tolist(),
        )
        for batch in batches
        for span in batch.spans
        if span["values"] != NONE
    ]
    packets = np.concatenate([batch.packets for batch in batches])
    return Decoded(packets, np.concatenate([batch.messages for batch in batches]), values, hosts)
