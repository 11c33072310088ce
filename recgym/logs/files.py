"""Folders, zips and compressed files, and the limits on what they unpack to."""

import io
import json
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow

from recgym.errors import RecgymError

MAX_UNPACKED_BYTES = 100 * 2**30
MAX_EXPANSION = 200  # real logs shrink 5 to 30 times
FREE_EXPANSION_BYTES = 256 * 2**20  # below this size, any ratio will do
_CODECS = {
    ".gz": "gzip",
    ".gzip": "gzip",
    ".bz2": "bz2",
    ".zst": "zstd",
    ".lz4": "lz4",
    ".xz": "xz",
}
_KINDS = {
    **dict.fromkeys((".csv", ".tsv"), "text"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}


def kind_of(path: Path) -> str | None:
    """`text`, `json` or `parquet`, if it is clear. Warehouses may give Parquet no suffix."""
    if starts_with(path, b"PAR1"):
        return "parquet"
    name = Path(path.stem) if path.suffix.lower() in _CODECS else path
    return _KINDS.get(name.suffix.lower())


def find_files(path: Path, *patterns: str) -> list[Path]:
    """The files in a folder that fit the first pattern that any fits; or a file that fits one."""
    if not path.is_dir():
        return [path] if any(path.match(pattern) for pattern in patterns) else []
    found = ([file for file in path.glob(each) if not _is_hidden(file, path)] for each in patterns)
    return sorted(next(filter(None, found), []))


def files_under(folder: Path) -> list[Path]:
    return (
        [file for file in find_files(folder, "**/*") if file.is_file()] if folder.is_dir() else []
    )


def table_files(path: Path) -> list[Path]:
    """A file, or the parts of a table in a folder."""
    if not path.is_dir():
        return [path]
    files = files_under(path)
    tables = files if len(files) == 1 else list(filter(kind_of, files))
    if not tables:
        raise RecgymError("found no public log here, and no CSV, TSV, JSON Lines or Parquet file.")
    return tables


def starts_with(path: Path, *headers: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(200).startswith(headers)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A zip's content, in a scratch folder. Any other path is its own content."""
    if not path.exists():
        raise RecgymError("no such file or folder.")
    if path.suffix.lower() != ".zip" or path.is_dir():
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        content = Path(scratch, "content")
        content.mkdir()
        try:
            with zipfile.ZipFile(path) as archive:
                _check_size(sum(part.file_size for part in archive.infolist()), path.stat().st_size)
                archive.extractall(content)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
            raise RecgymError(f"it cannot be unpacked: {error}.") from None
        while len(inside := find_files(content, "*")) == 1 and inside[0].is_dir():
            content = inside[0]
        yield content


def copy_as_utf8(path: Path, copy: Path, encoding: str | None) -> None:
    """Unpack a text file, to UTF-8 with one kind of line end."""
    _check_size(path.stat().st_size, path.stat().st_size)
    with path.open("rb") as packed, copy.open("w", encoding="utf-8", newline="") as target:
        stream = io.BufferedReader(_decompress(packed, _CODECS.get(path.suffix.lower())))
        # A byte-order mark tells UTF-16 from UTF-8.
        with io.TextIOWrapper(stream, encoding or json.detect_encoding(stream.peek(4))) as text:
            size = 0
            while block := text.read(2**22):
                size += target.write(block)
                _check_size(size, packed.tell())


def _decompress(packed: BinaryIO, codec: str | None) -> Any:
    return lzma.LZMAFile(packed) if codec == "xz" else pyarrow.input_stream(packed, codec)


def _check_size(size: int, packed: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise RecgymError(f"it is over the limit of {MAX_UNPACKED_BYTES >> 30} GiB, unpacked.")
    if size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise RecgymError(
            f"it unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If it really is a log, unpack it first."
        )


def _is_hidden(file: Path, folder: Path) -> bool:
    """Such as .DS_Store, __MACOSX and Spark's _SUCCESS."""
    return any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
