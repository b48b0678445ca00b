"""What a run folder holds, and reading it."""

import json
import re
from pathlib import Path
from typing import Any

from funding_bt.errors import InputError

FORMAT_VERSION = 1
MANIFEST = "run.json"
FORECASTS = "forecasts"
REPORT = "report.html"

_PART = re.compile(r"part-\d+\.parquet")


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


def not_of_a_run(folder: Path) -> list[str]:
    try:
        settings = read_manifest(folder)["settings"]
    except InputError:
        own = set()
    else:
        own = {folder / MANIFEST, folder / FORECASTS, *part_files(folder)}
        if settings.get("report") is True:
            own |= {folder / REPORT, *folder.glob(f".{REPORT}.*")}  # and any half-written one
    held = [*folder.glob("*"), *(folder / FORECASTS).glob("*")]
    return sorted(str(path.relative_to(folder)) for path in held if path not in own)
