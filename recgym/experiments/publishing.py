"""Write a command's output files without losing earlier ones."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from recgym import storage
from recgym.errors import RecgymError


def check_folder(folder: Path, names: Iterable[str]) -> None:
    storage.check_writable(folder / "previous")
    for name in names:
        if (folder / name).is_dir():
            raise RecgymError(f"Cannot write {folder / name}: it is a folder.")


def publish(folder: Path, contents: dict[str, bytes]) -> None:
    """Files of these names that differ are first copied to the folder's `previous`."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = {name: (folder / name).read_bytes() for name in contents if (folder / name).exists()}
    if any(content != contents[name] for name, content in earlier.items()):
        archive = folder / "previous" / datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
        archive.mkdir(parents=True)
        for name, content in earlier.items():
            storage.write_atomically(archive / name, content)
    for name, content in contents.items():
        storage.write_atomically(folder / name, content)
