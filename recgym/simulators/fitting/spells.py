"""An article's life, cut into spells within which its hidden qualities are taken to be constant."""

import numpy as np
from scipy import sparse

from recgym.config import HOUR
from recgym.features.articles import TICK
from recgym.simulators.fitting.effects import Effects, one_hot

_LATE_SPELL = 6  # hours; the first lasts about ten minutes


class Spells:
    """Those in which some (tick, article) pairs lie, by article and then in time order."""

    def __init__(self, born: np.ndarray, *stories: tuple[np.ndarray, np.ndarray]) -> None:
        self._born = born
        ticks, articles = (np.concatenate(column) for column in zip(*stories, strict=True))
        self._keys, first = np.unique(self._key(ticks, articles), return_index=True)
        self.article, self.tick = articles[first], ticks[first]
        self._stage = np.log1p(2 * self.hours(self.tick, self.article))
        self._stage = (3 * self._stage).astype(np.int32)

    def __len__(self) -> int:
        return len(self._keys)

    def hours(self, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        """Their ages."""
        return np.maximum(0, (ticks * float(TICK) - self._born[articles]) / HOUR, dtype="f4")

    def of(self, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._keys, self._key(ticks, articles)).astype(np.int32)

    def identity(self) -> sparse.csr_array:
        return sparse.eye_array(len(self)).tocsr()

    def own_curves(self, level: float, step: float) -> Effects:
        """An effect for each spell, which walks at random through each article's life."""
        gaps = np.diff(self._keys, prepend=0) * (np.diff(self.article, prepend=-1) == 0)
        return Effects.walks(gaps.astype(float), level, step)

    def age_curve(self, level: float, step: float) -> tuple[Effects, sparse.csr_array]:
        """An effect for each age, which all articles share; and each spell's age, one-hot."""
        stages = int(self._stage.max()) + 1
        gaps = (np.arange(stages) > 0).astype(float)
        return Effects.walks(gaps, level, step, is_learned=False), one_hot(self._stage, stages)

    def _key(self, ticks: np.ndarray, articles: np.ndarray) -> np.ndarray:
        hours = self.hours(ticks, articles)
        number = (3 * np.log1p(2 * hours)).astype(np.int64) + (hours / _LATE_SPELL).astype(np.int64)
        return articles.astype(np.int64) << 32 | number
