"""Tells the hosts whose traffic never leaves this machine."""

from ipaddress import ip_address


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("localhost", "::1", "192.0.2.1", "siem.example")]
    [True, True, False, False]
    """
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
