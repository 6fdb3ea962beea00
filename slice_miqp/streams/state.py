"""Saved state: a NumPy .npz archive of plain arrays, with a JSON header and no pickles."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np

from slice_miqp.core.errors import InputError
from slice_miqp.core.graph_json import untag
from slice_miqp.core.types import Label
from slice_miqp.runtime.atomic import atomic_path

FORMAT_VERSION = 5
Arrays = Mapping[str, np.ndarray]
# zipfile raises RuntimeError where a changed flag asks for a password or an unknown compression.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
)


def save_state(
    path: str | PathLike[str], kind: str, header: Mapping[str, Any], arrays: Arrays
) -> None:
    """Write the whole state of a `kind` of object, or leave the file as it was."""
    text = json.dumps({"format": f"slice_miqp {kind}", "version": FORMAT_VERSION, **header})
    members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **members)


@contextmanager
def open_state(path: str | PathLike[str], kind: str) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Yield the header and arrays. Whatever does not fit, in the block too, is an `InputError`."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            # NumPy would parse a member before the archive's checksum of it is compared.
            if damaged := zipfile.ZipFile(file).testzip():
                raise InputError(f"its part {damaged!r} is damaged")
            header = json.loads(arrays["header"].tobytes(), object_hook=untag)
            if header["format"] != f"slice_miqp {kind}":
                raise InputError(f"it holds a {header['format']}")
            if header["version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {header['version']}, and this release reads "
                    f"up to version {FORMAT_VERSION}; upgrade slice-miqp"
                )
            yield header, arrays
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is not a usable saved {kind}: {error}") from error


def restore_arrays(targets: Arrays, saved: Arrays) -> None:
    """Fill each target from the saved array of its name. Kernels rely on the shapes."""
    for name, target in targets.items():
        source = saved[name]
        if source.shape != target.shape:
            raise InputError(f"array {name!r} has shape {source.shape}, not {target.shape}")
        np.copyto(target, source, casting="equiv")


def labels_to_json(labels: Sequence[Label] | None) -> Any:
    """Return labels that `labels_from_json` gives back unchanged."""
    for label in labels or ():
        if isinstance(label, tuple):
            labels_to_json(label)
        elif not isinstance(label, str | int | float):
            raise InputError(f"column {label!r} cannot be saved: name it by a string or a number")
    return labels


def labels_from_json(labels: Any) -> Any:
    """Turn JSON's lists back into tuples."""
    return tuple(map(labels_from_json, labels)) if isinstance(labels, list) else labels
