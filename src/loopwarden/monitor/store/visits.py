"""The visits to a decoy."""

import json

from loopwarden.monitor.store.database import Store
from loopwarden.teaching.visits import Visit


def add_visit(store: Store, visit: Visit, age: float) -> None:
    insert = "INSERT OR IGNORE INTO visits (start, stored, record) VALUES (?, ?, ?)"
    store.run(insert, visit.start, age, json.dumps(visit.record()))
