"""The state of live objects as JSON and arrays, with no pickle.

A snapshot is taken of objects that were built in a repeatable way, and is laid over a newly built
copy of them. Whatever is code (functions, classes, open files) is never stored: it is named by its
place in the newly built objects. So a class needs no method to be saved, only plain attributes.
"""

import json
from collections.abc import Iterable

import numpy as np

from recgym.errors import RecgymError
from recgym.snapshots.objects import Arrays, walk
from recgym.snapshots.reader import Reader
from recgym.snapshots.writer import Writer


class Snapshots:
    """Takes and restores the state of `root`, which must be newly built when this is made.

    `constants` and all that they hold never change, and so are left out.
    """

    def __init__(self, root: object, constants: Iterable[object] = ()) -> None:
        self.root = root
        self.constants = {id(part): part for _, part in walk(list(constants), {})}
        self.built = dict(walk(root, self.constants))
        self.places = {id(part): place for place, part in self.built.items()}

    def take(self) -> Arrays:
        """The arrays share memory with the objects: write them before anything moves on."""
        writer = Writer(self.places, self.constants)
        tree = json.dumps(writer.write(self.root, type(self.root).__name__))
        return writer.arrays | {"tree": np.frombuffer(tree.encode(), np.uint8)}

    def restore(self, arrays: Arrays) -> None:
        try:
            Reader(self.built, self.constants, arrays).read(json.loads(arrays["tree"].tobytes()))
        except RecgymError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, ImportError) as error:
            raise RecgymError(f"The saved state does not fit this code: {error!r:.200}.") from None
