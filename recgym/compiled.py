"""How kernels are compiled, cached and spread over threads."""

import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs

Function = TypeVar("Function", bound=Callable[..., Any])

MIN_ROWS_PER_THREAD = 128  # with fewer, waking a thread costs more than it saves


@cache
def _cache_folder() -> str:
    # Numba checks only a kernel's own file for changes, and not the files of those it calls.
    package = Path(__file__).parent
    sources = sorted(
        [Path(__file__), *package.glob("features/*.py"), *package.glob("simulators/*.py")]
    )
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return str(Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("recgym"), digest[:16]))


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing.

    Kernels count no references: the atomic counts on shared arrays would cost more than the work,
    and make threads wait for each other. So callers pass in every output and scratch array. And
    they are inlined, since a call would pass every field of every array in a tuple.
    """
    folder, users_folder = _cache_folder(), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = folder
    compile_with = partial(
        numba.njit, function, nogil=True, error_model="numpy", _nrt=False, forceinline=True
    )
    try:
        return compile_with(cache=True)
    except RuntimeError:  # no folder can be written, as in a locked-down container
        return compile_with(cache=False)
    finally:
        numba.config.CACHE_DIR = users_folder


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, because a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(thread_name_prefix="recgym")


def spread(function: Callable[..., None], rows: int, threads: int | None, *arguments: Any) -> None:
    """Call `function(first, stop, *arguments)` in parallel, on slices of independent rows."""
    if rows < 2 * MIN_ROWS_PER_THREAD:
        return function(0, rows, *arguments)
    parts = min(threads or numba.config.NUMBA_NUM_THREADS, rows // MIN_ROWS_PER_THREAD)
    others = [
        _pool(os.getpid()).submit(
            function, rows * part // parts, rows * (part + 1) // parts, *arguments
        )
        for part in range(1, parts)
    ]
    function(0, rows // parts, *arguments)
    for other in others:
        other.result()
    return None
