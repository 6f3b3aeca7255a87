"""The techniques of MITRE ATT&CK for ICS, version 19, that each kind of finding may show."""

from collections.abc import Iterable

FRAMEWORK = "MITRE ATT&CK for ICS v19"
_KINDS = {
    "T1692.001": "rogue_write new_write new_function known_attack suspected_attack",
    "T1692.002": "frozen sudden_change unusual_course broken_relation two_senders sequence",
    "T0836": "unusual_value changed_constant",
    "T0831": "missed_switching impossible_order overdue unusual_reading",
    "T0848": "new_client rogue_write new_mac",
    "T0846": "scan",
    "T0888": "identity_scan",
    "T0861": "tag_listing new_range",
    "T0806": "write_burst",
    "T0814": "flood listen_only silence stream_silence unit_silence network_change",
    "T0816": "restart reset",
    "T0858": "stop mode_change",
    "T0843": "program_download",
    "T1693.001": "firmware_update",
    "T0845": "program_upload",
}


def techniques(kinds: Iterable[str]) -> list[str]:
    """
    >>> techniques(["scan", "frozen", "malformed"])
    ['T1692.002', 'T0846']
    """
    found = set(kinds)
    return [name for name, own in _KINDS.items() if not found.isdisjoint(own.split())]
