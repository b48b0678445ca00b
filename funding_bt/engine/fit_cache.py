"""Keeping fits on disk, so that a rerun trains only at new cutoffs.

A fit's file is named by a hash of its training set, its model's options and the code. It holds a
checksum and then MessagePack, with arrays in NumPy's format, so reading one runs no code. The cache
only saves time: a file that is damaged, or cannot be read or written, means fitting again.
"""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from platformdirs import user_cache_path

from funding_bt import checksums
from funding_bt.errors import InputError
from funding_bt.files import write_file
from funding_bt.models.custom.wrappers import CustomPanel, panel_of
from funding_bt.models.interface import Model
from funding_bt.models.panel.interface import PanelModel
from funding_bt.version import code_fingerprint

VARIABLE = "FUNDING_BT_CACHE"
MOST_BYTES = 2**30
_ARRAY, _SCALAR = 1, 2  # our MessagePack extension types


def folder() -> Path:
    """Return where fits are kept: under the variable's folder, or else the user's cache."""
    root = os.environ.get(VARIABLE) or user_cache_path("funding-bt", appauthor=False)
    return Path(root).expanduser() / "fits"


def cached(model: Model, inputs: Mapping[str, Any], compute: Callable[[], Any]) -> Any:
    """Return `compute()`, from disk if a panel model with `cache` has met these `inputs` before.

    The inputs are arrays or numbers, or dicts of them.
    """
    panel = panel_of(model)
    if panel is None or not panel.cache:
        return compute()
    path = folder() / f"{_key(model, panel, inputs)}.fit"
    with suppress(OSError, ValueError, msgspec.DecodeError):
        stated, _, content = path.read_bytes().partition(b"\n")
        if stated == _checksum(path, content):
            with suppress(OSError):
                os.utime(path)  # `prune` keeps what was used last
            return _decoded(content)
    content = _encoded(compute())
    with suppress(OSError):
        write_file(path, _checksum(path, content) + b"\n" + content)
    return _decoded(content)  # so that a fresh fit is the same as one that is read


def prune() -> None:
    """Delete the fits that have gone unused longest, until the rest are within `MOST_BYTES`."""
    files, total = [], 0
    for path in folder().glob("*" + "[0-9a-f]" * 32 + ".fit*"):  # drafts that a kill left, too
        with suppress(OSError):  # another run may be pruning too
            files.append((path.stat(), path))
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            with suppress(OSError):
                path.unlink()


def _key(model: Model, panel: PanelModel, inputs: Mapping[str, Any]) -> str:
    code = [code_fingerprint(), np.__version__, *map(version, panel.libraries)]
    code += [model.code()] if isinstance(model, CustomPanel) else []
    settings = [code, type(panel).__qualname__, msgspec.structs.asdict(panel)]
    digest = xxhash.xxh3_128(_encoded(settings))
    for label, value in inputs.items():
        for name, values in value.items() if isinstance(value, dict) else [(label, value)]:
            array = np.asarray(0 if values is None else values)
            if array.dtype.kind == "U":  # its width depends on contracts that are not in this set
                array = array.astype(f"U{np.strings.str_len(array).max()}")
            digest.update(f"{name}{array.shape}".encode())
            digest.update(array.tobytes())
    return digest.hexdigest()


def _checksum(path: Path, content: bytes) -> bytes:
    return checksums.of_bytes(path.name.encode() + content).encode()


def _encoded(state: Any) -> bytes:
    def as_extension(value: Any) -> Any:
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.hasobject:
            raise InputError(
                "with cache=true, its options and state must be arrays, numbers, text, lists and "
                f"dicts, not a {type(value).__name__}"
            )
        content = BytesIO()
        np.save(content, value, allow_pickle=False)
        kind = _ARRAY if isinstance(value, np.ndarray) else _SCALAR
        return msgspec.msgpack.Ext(kind, content.getvalue())

    return msgspec.msgpack.encode(state, enc_hook=as_extension)


def _decoded(content: bytes) -> Any:
    def as_numpy(kind: int, data: memoryview) -> Any:
        array = np.load(BytesIO(data), allow_pickle=False)
        return array if kind == _ARRAY else array[()]

    return msgspec.msgpack.decode(content, ext_hook=as_numpy)
