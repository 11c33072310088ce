"""Saved worlds and agents: a JSON manifest that names one safetensors file by its checksum.

The manifest is replaced last and atomically, so an interrupted save leaves the old copy whole.
It carries a checksum of its own, which tells damage and hand edits from what was saved.
"""

import hashlib
import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from recgym.errors import RecgymError

FORMATS = {"simulator": 2, "results": 2}
"""The version in which each kind of file is written, where that is past the first."""


def format_of(kind: str) -> int:
    return FORMATS.get(kind, 1)


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some network drives cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # so that renames reach the disk in order
        finally:
            os.close(folder)


def check_writable(folder: Path) -> None:
    """Refuse an output folder that cannot be made, before any long work starts."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise RecgymError(f"Cannot write to {folder}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise RecgymError(f"Cannot write to {folder}: permission denied.")


def check_destination(folder: Path, kind: str) -> None:
    """Refuse a folder where saving would overwrite a file that is not a saved `kind`."""
    check_writable(folder)
    if (folder / f"{kind}.json").exists():
        _read_manifest(folder, kind)


def save(folder: Path, kind: str, settings: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    check_destination(folder, kind)
    folder.mkdir(parents=True, exist_ok=True)
    manifest_path = folder / f"{kind}.json"
    previous = _read_manifest(folder, kind)["sha256"] if manifest_path.exists() else None
    content = safetensors.numpy.save(
        {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    )
    checksum = hashlib.sha256(content).hexdigest()
    manifest = {"recgym": kind, "format": format_of(kind), "sha256": checksum, **settings}
    text = json.dumps(manifest | {"manifest_sha256": _checksum_of(manifest)}, indent=1)
    write_atomically(_arrays_path(folder, kind, checksum), content)
    try:
        write_atomically(manifest_path, text.encode())
    except OSError:
        if checksum != previous:
            _arrays_path(folder, kind, checksum).unlink()
        raise
    if previous not in (None, checksum):
        _arrays_path(folder, kind, previous).unlink(missing_ok=True)


def tidy(folder: Path, kind: str) -> None:
    """Remove the files that saves left behind when they were killed."""
    is_saved = (folder / f"{kind}.json").exists()
    kept = _arrays_path(folder, kind, is_saved and _read_manifest(folder, kind)["sha256"])
    arrays = _arrays_path(folder, kind, "@").name.replace("@", "[0-9a-f]" * 12)
    for pattern in (arrays, f".{arrays}.*.partial", f".{kind}.json.*.partial"):
        for path in set(folder.glob(pattern)) - {kept}:
            path.unlink()


def load(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not (folder / f"{kind}.json").is_file():
        raise RecgymError(f"{folder} holds no saved {kind}: there is no {kind}.json in it.")
    manifest = _read_manifest(folder, kind)
    if manifest.pop("manifest_sha256", None) != _checksum_of(manifest):
        raise RecgymError(f"{folder / kind}.json is altered: its checksum does not match.")
    path = _arrays_path(folder, kind, manifest["sha256"])
    if not path.is_file():
        raise RecgymError(f"The saved {kind} is incomplete: {path} is missing.")
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != manifest["sha256"]:
        raise RecgymError(f"{path} is truncated or altered: its checksum does not match.")
    settings = {key: manifest[key] for key in manifest if key not in ("recgym", "format", "sha256")}
    try:
        return settings, safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise RecgymError(f"{path} is damaged: {error}.") from None


def _checksum_of(manifest: dict[str, Any]) -> str:
    """Of the values, so that other line ends or indentation change nothing."""
    return hashlib.sha256(json.dumps(manifest).encode()).hexdigest()


def _arrays_path(folder: Path, kind: str, checksum: object) -> Path:
    return folder / f"{kind}-{checksum!s:.12}.safetensors"


def _read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    path = folder / f"{kind}.json"
    try:
        manifest = json.loads(path.read_bytes())
        is_ours = manifest["recgym"] == kind and manifest["sha256"].isalnum()
        is_newer = manifest["format"] > format_of(kind)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        is_ours = is_newer = False
    if not is_ours:
        raise RecgymError(f"{path} is damaged, or is not a recgym {kind}.")
    if is_newer:
        raise RecgymError(f"{path} has format {manifest['format']}: upgrade recgym to open it.")
    return manifest
