"""Random draws that the two independent generators share."""

import numpy as np
from desk import QUANTILES
from scipy.special import ndtri

from recgym.compiled import kernel
from recgym.simulators.randomness import derive

_NORMAL = ndtri(QUANTILES).astype(np.float32)
_PAIR = 800  # a random stream


def stratified(rng, count):
    """Uniform numbers, one from each of `count` equal slices, so that futures differ less."""
    return (rng.permutation(count) + rng.random(count)) / count


def vary(rng, spread=0.25, **typical):
    """A site's own constants, each within a share `spread` of its typical value, as a record."""
    values = tuple(value * rng.uniform(1 - spread, 1 + spread) for value in typical.values())
    return np.array([values], [(name, "f4") for name in typical])


@kernel
def pair_term(reader_key, article):
    """Standard normal, and the same whenever this reader meets this article."""
    return _NORMAL[np.uint64(derive(derive(reader_key, _PAIR), article) & (len(_NORMAL) - 1))]
