"""Checksums inside the Parquet and JSON files that we write.

A writer puts `BLANK` under the key `KEY`, in a Parquet footer's metadata or as a JSON object's last
entry. `sealed` then fills it in with a hash of every other byte. As the file carries its own sum,
the two are replaced in one step, and any other program still reads it.
"""

import hashlib
from pathlib import Path

import xxhash

KEY = "checksum"
_MARK = b"xxh3:"
_DIGITS = 16
BLANK = _MARK.decode() + "0" * _DIGITS


def sealed(content: bytes | memoryview) -> bytearray:
    """Return a file's bytes with its blank checksum filled in."""
    filled = bytearray(content)
    start = filled.rindex(BLANK.encode()) + len(_MARK)
    filled[start : start + _DIGITS] = _digest(filled, start)
    return filled


def verify(content: bytes, stated: str | None) -> None:
    """Raise `ValueError` unless `content` matches the checksum that it states.

    Files of 0.2.0 state none, and pass.
    """
    if stated is not None:
        start = content.rfind(stated.encode()) + len(_MARK)
        if stated != (_MARK + _digest(content, start)).decode():
            raise ValueError("it does not match its checksum")


def of_bytes(content: bytes | memoryview) -> str:
    """Return the checksum of a whole file's bytes, for a manifest to list."""
    return _MARK.decode() + xxhash.xxh3_64_hexdigest(content)


def of_file(path: Path) -> str:
    """Return `of_bytes` of a file, without holding it in memory."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, xxhash.xxh3_64)
    return _MARK.decode() + digest.hexdigest()


def _digest(content: bytes | bytearray, start: int) -> bytes:
    view, digest = memoryview(content), xxhash.xxh3_64()
    digest.update(view[:start])
    digest.update(view[start + _DIGITS :])
    return digest.hexdigest().encode()
