"""The run folder. It appears whole or not at all, and replaces nothing but an earlier run."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

from funding_bt.errors import InputError, listing

FORMAT_VERSION = 1
MANIFEST = "run.json"
FORECASTS = "forecasts"

_PART = re.compile(r"part-\d+\.parquet")
_LINKS = ("latest", "previous")


@dataclass(frozen=True)
class Destination:
    """Exactly `path`, or, if `dated`, a new dated folder under it."""

    path: Path
    dated: bool

    def check(self) -> None:
        """Refuse a place where publishing would destroy something that is not a run."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Name a folder for the results.")
        if self.dated:
            for link in (self.path / name for name in _LINKS):
                if link.exists() and not link.is_symlink():
                    raise InputError(f"{link} must be a link. Move it, or choose another --runs.")
        elif strangers := _not_of_a_run(self.path):
            raise InputError(
                f"{self.path} holds what is not part of a run: {listing(strangers, 3)}. "
                "Nothing was touched. Move that away, or give --out a new folder."
            )

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """A hidden folder beside the final one, removed unless it was published."""
        parent = self.path if self.dated else self.path.resolve().parent
        folder = parent / f".partial-{uuid4().hex}"
        created = [path for path in folder.parents if not path.exists()]
        try:
            (folder / FORECASTS).mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"Cannot write in {parent}: {error.strerror}. Choose another --out or --runs."
            ) from None
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            with suppress(OSError):  # they are not empty if a run went into them
                for path in created:
                    path.rmdir()

    def publish(self, staged: Path, manifest: dict[str, Any]) -> Path:
        text = json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False)
        (staged / MANIFEST).write_text(text + "\n", encoding="utf-8")
        self.check()
        return self._add_dated(staged) if self.dated else self._replace(staged)

    def _replace(self, staged: Path) -> Path:
        final = self.path.resolve()
        earlier = staged.with_name(staged.name.replace("partial", "replaced"))
        try:
            if final.exists():
                final.rename(earlier)
            staged.rename(final)
        finally:
            if earlier.exists() and not final.exists():
                earlier.rename(final)
        shutil.rmtree(earlier, ignore_errors=True)
        return self.path

    def _add_dated(self, staged: Path) -> Path:
        from filelock import FileLock

        with FileLock(self.path / ".lock"):
            stamp = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}"
            names = (stamp if number == 1 else f"{stamp}-{number}" for number in count(1))
            final = self.path / next(name for name in names if not (self.path / name).exists())
            staged.rename(final)
            latest, previous = (self.path / name for name in _LINKS)
            if latest.exists():
                _point(previous, latest.readlink())
            _point(latest, Path(final.name))
        return final


def write_part(folder: Path, number: int, table: pl.DataFrame) -> None:
    if not table.is_empty():
        # Through memory, so that a full disk is an OSError and not one of polars' own.
        content = BytesIO()
        table.write_parquet(content, compression_level=1)
        (folder / FORECASTS / f"part-{number:05d}.parquet").write_bytes(content.getbuffer())


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        cure = f"Did you mean {folder / 'latest'}?" if (folder / "latest").exists() else (
            "Give a folder that `funding-bt backtest` wrote, such as runs/latest."
        )  # fmt: skip
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}. {cure}")
    try:
        manifest: dict[str, Any] = json.loads(path.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
        manifest["series"], manifest["settings"]
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{path} is damaged or not a run's. Run the backtest again.") from None
    if newer:
        raise InputError(f"{folder} was written by a newer funding-bt. Upgrade to open it.")
    return manifest


def part_files(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / FORECASTS).glob("*") if _PART.fullmatch(path.name))


def _not_of_a_run(folder: Path) -> list[str]:
    try:
        read_manifest(folder)
    except InputError:
        own = set()
    else:
        own = {folder / MANIFEST, folder / FORECASTS, *part_files(folder)}
    held = [*folder.glob("*"), *(folder / FORECASTS).glob("*")]
    return sorted(str(path.relative_to(folder)) for path in held if path not in own)


def _point(link: Path, target: Path) -> None:
    """Repoint a link in one step, so that a reader never finds it missing."""
    fresh = link.with_name(f".{link.name}-{uuid4().hex}")
    fresh.symlink_to(target, target_is_directory=True)
    fresh.replace(link)
