"""Telling the user things, through the logger `funding_bt`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from funding_bt.errors import counted

MOST_LOGGED = 12

log = logging.getLogger("funding_bt")


def announce(messages: Sequence[str], level: int = logging.WARNING) -> None:
    """Log the first few messages, and say how many more there are."""
    for message in messages[:MOST_LOGGED]:
        log.log(level, message)
    if more := len(messages[MOST_LOGGED:]):
        log.log(level, f"... and {counted(more, 'more note')} like these.")


@contextmanager
def announcing(notes: list[str]) -> Iterator[list[str]]:
    """Gather notes during the block and log them after it, as they can explain an error too."""
    try:
        yield notes
    finally:
        announce(notes)
