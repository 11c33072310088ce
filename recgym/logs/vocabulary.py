"""Ids as small codes, so that a long log holds each spelling once."""

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from recgym.logs import values


class Vocabulary:
    """The ids of one kind seen so far, in any table. Code -1 is a missing id."""

    def __init__(self) -> None:
        self._words = pyarrow.chunked_array([], pyarrow.large_string())

    @property
    def words(self) -> pd.Index:
        return pd.Index(pd.array(self._words, "str"))

    def encode(self, column: pd.Series) -> np.ndarray:
        rows, spellings = values.spell_ids(column)
        words = pyarrow.chunked_array(pyarrow.array(spellings), pyarrow.large_string())
        # Hashing the batch, and not all that came before it, keeps this quick and small.
        places = pyarrow.compute.index_in(self._words, words).fill_null(-1).to_numpy()
        codes = np.full(len(words), -1, np.int32)
        codes[places[places >= 0]] = np.flatnonzero(places >= 0)
        is_new = codes < 0
        codes[is_new] = len(self._words) + np.arange(is_new.sum())
        self._words = pyarrow.chunked_array(
            self._words.chunks + words.filter(is_new).chunks, self._words.type
        )
        return np.append(codes, np.int32(-1))[rows]

    def placeholders(self) -> np.ndarray:
        """Among ids that are otherwise all numbers, a word such as NA means that one is missing."""
        words = self.words
        is_placeholder = words.isin(values.PLACEHOLDERS)
        if is_placeholder.any() and words[~is_placeholder].str.fullmatch(r"-?\d+").all():
            return np.flatnonzero(is_placeholder)
        return np.array([], int)

    def sort(self, codes: np.ndarray) -> tuple[pd.Index, np.ndarray]:
        """The ids among `codes` in order, and each code's place among them, or -1.

        Shorter text comes first, so that N9 precedes N10 as 9 does 10.
        """
        is_used = np.zeros(len(self._words), bool)
        is_used[codes] = True
        ids = values.as_integers(self.words[is_used])
        if ids.dtype.kind == "i":
            order = ids.argsort()
        else:
            keys = pyarrow.table({"length": ids.str.len(), "text": ids})
            by = [(name, "ascending") for name in keys.column_names]
            order = pyarrow.compute.sort_indices(keys, by).to_numpy().astype(int)
        places = np.full(len(is_used) + 1, -1, np.int32)
        places[np.flatnonzero(is_used)[order]] = np.arange(len(ids))
        return ids[order], places
