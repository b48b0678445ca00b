"""Which release this is."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.3.0"


@cache
def code_fingerprint() -> str:
    """Hash the source and the shipped weights, as installs by git can differ under one version."""
    package = Path(__file__).parent
    files = sorted([*package.rglob("*.py"), *package.rglob("*.npz")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
