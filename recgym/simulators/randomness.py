"""Random numbers as pure functions of a key, so that no result depends on the order of work."""

import math

import numpy as np

from recgym.compiled import kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def derive(key: int, label: int) -> int:
    """The key of the stream `label` under `key`: the SplitMix64 finaliser of their combination."""
    bits = np.uint64(key) + (np.uint64(label) + np.uint64(1)) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def uniform(key: int, label: int) -> float:
    """Strictly between 0 and 1."""
    return ((derive(key, label) & (2**52 - 1)) + 0.5) / 2**52


@kernel
def below(key: int, label: int, limit: int) -> int:
    """An integer from 0 to `limit` - 1, for a limit under 2**31."""
    return ((derive(key, label) & 0xFFFFFFFF) * limit) >> 32


@kernel
def exponential(key: int, label: int) -> float:
    return -math.log(uniform(key, label))


@kernel
def normal(key: int, label: int) -> float:
    key = derive(key, label)
    radius = math.sqrt(-2 * math.log(np.float32(uniform(key, 0))))
    return radius * math.cos(np.float32(2 * math.pi * uniform(key, 1)))


def seed_key(seed: int) -> int:
    """Fold a seed of any size into a key."""
    return derive(seed % 2**63, (seed >> 63) % 2**63)
