"""What people call ports, and the traffic on them."""

from loopwarden.core.tables import Transport
from loopwarden.protocols import registry

_WELL_KNOWN = {
    21: "FTP",
    22: "SSH",
    23: "Telnet",
    53: "DNS",
    67: "DHCP",
    69: "TFTP",
    80: "HTTP",
    102: "S7",
    123: "NTP",
    137: "NetBIOS",
    161: "SNMP",
    443: "HTTPS",
    445: "SMB",
    802: "Modbus over TLS",
    2404: "IEC 104",
    3389: "RDP",
    4840: "OPC UA",
    5900: "VNC",
    20000: "DNP3",
    47808: "BACnet",
}


def service_ports() -> dict[int, str]:
    """The ports that servers usually have, with the names of their services."""
    names = dict(_WELL_KNOWN)
    for protocol in registry.protocols():
        names |= dict.fromkeys(protocol.ports, protocol.title)
        names |= {each.port: f"{protocol.title} I/O" for each in protocol.io_signatures}
    return names


def service_name(transport: int, port: int) -> str:
    """
    >>> service_name(6, 102), service_name(17, 9), service_name(1, 0), service_name(47, 0)
    ('S7 (TCP 102)', 'UDP 9', 'ICMP', 'IP protocol 47')
    """
    if transport not in set(Transport):
        return f"IP protocol {transport}"
    name = Transport(transport).name
    if transport not in (Transport.TCP, Transport.UDP):
        return name
    service = service_ports().get(port)
    return f"{service} ({name} {port})" if service else f"{name} {port}"
