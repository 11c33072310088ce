"""Write a command's output files as one set, without losing earlier ones."""

import shutil
import tempfile
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from recgym import storage
from recgym.errors import RecgymError


def check_folder(folder: Path, names: Iterable[str]) -> None:
    storage.check_writable(folder / "previous")
    for name in names:
        if (folder / name).is_dir():
            raise RecgymError(f"Cannot write {folder / name}: it is a folder.")


def publish(folder: Path, contents: Mapping[str, bytes | None]) -> None:
    """None stands for a file that this set lacks. An earlier set that differs moves to `previous`.

    The new files are all written before any old one moves, and the old are all gone before any new
    one appears. The first name leaves first and arrives last, so where it is, its whole set is.
    """
    folder.mkdir(parents=True, exist_ok=True)
    new = {name: content for name, content in contents.items() if content is not None}
    earlier = {name: (folder / name).read_bytes() for name in contents if (folder / name).exists()}
    if earlier == new:
        return
    draft = Path(tempfile.mkdtemp(".partial", ".", folder))
    try:
        for name, content in new.items():
            storage.write_atomically(draft / name, content)
        if earlier:
            archive = folder / "previous" / datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")
            archive.mkdir(parents=True)
            for name in earlier:
                (folder / name).rename(archive / name)
        for name in reversed(new):
            (draft / name).rename(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
