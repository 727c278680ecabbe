"""The driver's own account of what it was told, kept apart from the stack so that the two can be compared."""

import threading
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Record:
    # By id: a run's state when it was last seen, a memory's text, an approval's answer.
    runs: dict = field(default_factory=dict)
    memories: dict = field(default_factory=dict)
    answers: dict = field(default_factory=dict)
    grants: set = field(default_factory=set)
    revoked: set = field(default_factory=set)
    # By id, a file's name. Then the ids of those that were removed, and the marks that the space was given.
    files: dict = field(default_factory=dict)
    removed_files: set = field(default_factory=set)
    rows: set = field(default_factory=set)
    # Each is due once. Its slot's id, if a call returned one.
    routines: dict = field(default_factory=dict)
    # Each write has a mark: those that reached the server, that a run reported as sent, and that have no leave.
    arrivals: list = field(default_factory=list)
    confirmed: set = field(default_factory=set)
    forbidden: set = field(default_factory=set)
    # What went wrong on the way.
    problems: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def count(self, name):
        with self._lock:
            self.counts[name] += 1
