"""One log schema, and a reader for each format."""

from recgym.logs.log import Log
from recgym.logs.source import LogLike, read_log

__all__ = ["Log", "LogLike", "read_log"]
