"""Telling the user why the first run is slow."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
from numba.core import event


class _Announcer(event.Listener):  # type: ignore[misc]
    said = False

    def on_start(self, _: object) -> None:
        if not self.said:
            self.said = True
            click.echo("Compiling the numerical loops. Later runs reuse them.", err=True)

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def announcing_compilation() -> Iterator[None]:
    with event.install_listener("numba:compile", _Announcer()):
        yield
