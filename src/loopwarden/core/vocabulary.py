"""What people call operations and faults."""

from loopwarden.core.tables import Action, Fault

# As in findings and in the site file's allowances.
OPERATIONS = {
    Action.RESTART: "restart",
    Action.LISTEN_ONLY: "listen_only",
    Action.STOP: "stop",
    Action.RESET: "reset",
    Action.MODE_CHANGE: "mode_change",
    Action.DOWNLOAD: "program_download",
    Action.FIRMWARE: "firmware_update",
    Action.NETWORK: "network_change",
    Action.UPLOAD: "program_upload",
    Action.LIST_TAGS: "tag_listing",
    Action.IDENTIFY: "identity_scan",
}

FAULTS = {
    Fault.UNKNOWN_LINK: "packets of an unsupported link type",
    Fault.NOT_IP: "frames that are neither IP nor ARP",
    Fault.DAMAGED_HEADER: "packets with a damaged header",
    Fault.CUT_SHORT: "packets cut short in the capture",
    Fault.FRAGMENT: "IP fragments",
    Fault.REPEATED: "retransmitted or duplicated segments",
    Fault.UNFRAMED: "segments with bytes outside any message",
    Fault.WRONG_PROTOCOL: "packets on an industrial port that are of another protocol",
    Fault.CONFLICT: "segments that contradict earlier ones",
    Fault.UNTRACKED: "datagrams of I/O streams too many to follow",
    Fault.DISPLACED: "segments that broke off an unfinished request",
    Fault.AMBIGUOUS: "replies that could answer more than one request",
    Fault.ABANDONED: "parts of long messages that could not be completed",
}
