"""Which release this is."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.2.0"


@cache
def code_fingerprint() -> str:
    """A hash of the source and the venues' rules. Installs by git can differ under one version."""
    from funding_bt.config import shipped

    files = [*sorted(Path(__file__).parent.rglob("*.py")), *shipped("venues").values()]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
