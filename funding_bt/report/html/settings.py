"""The settings of runs in plain text, and which of them differ between the runs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from funding_bt.runs.manifest import Manifest
from funding_bt.times import format_time, parse_time

# Each model's row says what these settings came to, and a paper's figures have their own section.
_SHOWN_ELSEWHERE = ("models", "grid", "published")
_WITHOUT_EFFECT = ("out", "runs", "report", "jobs", "cluster")  # on the forecasts


class Setting(NamedTuple):
    """One line of a run's settings, and whether another run has a different value."""

    name: str
    value: str
    differs: bool = False


def describe_runs(records: Mapping[str, Manifest]) -> dict[str, list[Setting]]:
    """List what each run was asked to do, the options of its models, and what identifies it."""
    stated = {label: _stated(record) for label, record in records.items()}

    def differs(name: str) -> bool:
        values = {settings.get(name) for settings in stated.values()}
        return len(values) > 1 and name not in _WITHOUT_EFFECT

    described = {}
    for label, record in records.items():
        described[label] = [
            *(Setting(name, value, differs(name)) for name, value in stated[label].items()),
            *(Setting(f"model {name}", in_words(each)) for name, each in record.models.items()),
            Setting("made", f"{format_time(parse_time(record.created))} UTC"),
            Setting("funding-bt", record.package_version),
            Setting("data fingerprint", record.fingerprint),
        ]
    return described


def _stated(record: Manifest) -> dict[str, str]:
    return {
        name.replace("_", " "): in_words(value)
        for name, value in record.settings.items()
        if value and name not in _SHOWN_ELSEWHERE
    }


def in_words(value: Any, *, nested: bool = False) -> str:
    """Write a setting without JSON's punctuation, as in `window 168h, shrink yes`."""
    if isinstance(value, Mapping):
        parts = [
            f"{key.replace('_', ' ')} {in_words(inner, nested=True)}"
            for key, inner in value.items()
            if inner not in (None, "", [], {})
        ]
    elif isinstance(value, list | tuple):
        parts = [in_words(inner, nested=True) for inner in value]
    else:
        return ("no", "yes")[value] if isinstance(value, bool) else str(value)
    return f"({', '.join(parts)})" if nested and len(parts) > 1 else ", ".join(parts)
