"""Which store is meant. Kept apart so that asking imports nothing heavy."""

import os
from pathlib import Path

from platformdirs import user_data_path

from funding_bt.errors import InputError

VARIABLE = "FUNDING_BT_STORE"


def store_path(named: str | os.PathLike[str] | None = None) -> Path:
    """`named`, else the variable, else the user's data folder."""
    if named == "":
        raise InputError("The store's path is empty. Is a variable unset?")
    chosen = named or os.environ.get(VARIABLE) or user_data_path("funding-bt", appauthor=False)
    return Path(chosen).expanduser().absolute()


def has_default_store() -> bool:
    return VARIABLE in os.environ or store_path().exists()
