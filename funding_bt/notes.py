"""Telling the user things, through the logger `funding_bt`."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from funding_bt.errors import counted

MOST_LOGGED, MOST_ALIKE, MOST_CHARACTERS = 12, 3, 1200
_PARTICULARS = re.compile(r"\S*[A-Z\d]\S*")  # symbols, numbers and times

log = logging.getLogger("funding_bt")


def announce(messages: Sequence[str], level: int = logging.WARNING) -> None:
    """Log the messages or, if they are many, the first few of each kind and a count."""
    kinds = defaultdict(list)
    for message in messages:
        kinds[_PARTICULARS.sub("", message)].append(message)
    varied = [message for alike in kinds.values() for message in alike[:MOST_ALIKE]]
    lengthy = level < logging.ERROR and sum(map(len, messages)) > MOST_CHARACTERS
    shown = varied[:MOST_LOGGED] if lengthy or len(messages) > MOST_LOGGED else messages
    for message in shown:
        log.log(level, message)
    if more := len(messages) - len(shown):
        log.log(level, f"... and {counted(more, 'more note')} like these.")


@contextmanager
def announcing(notes: list[str]) -> Iterator[list[str]]:
    """Gather notes during the block and log them after it, as they can explain an error too."""
    try:
        yield notes
    finally:
        announce(notes)
