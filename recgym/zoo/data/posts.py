"""Texts and images with their tags, and the words of texts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from recgym.errors import RecgymError
from recgym.features.events import offsets_of, rows_of
from recgym.logs import values
from recgym.zoo.data.interactions import chunks
from recgym.zoo.ranking import Arrays, Inputs, RankingModel
from recgym.zoo.training import Training

MAX_WORDS = 64  # of a text; the rest is not read
MAX_VOCABULARY = 30_000
IMAGE_SIDE = 32
# Chinese and Japanese have no spaces, so there each character counts as a word.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")


@dataclass(frozen=True, eq=False)
class Posts:
    """Post `p` has the tags `item[offsets[p]:offsets[p + 1]]`. User 0 is unknown."""

    user: np.ndarray
    offsets: np.ndarray
    item: np.ndarray
    user_ids: np.ndarray
    item_ids: np.ndarray
    vocabulary: np.ndarray  # of words 1, 2 and so on
    words: Any = None  # (posts, words)
    image: Any = None  # (posts, side, side, 3)
    time: Any = None

    def select(self, posts: np.ndarray) -> Self:
        columns = {name: getattr(self, name) for name in ("user", "words", "image", "time")}
        return replace(
            self,
            offsets=offsets_of(np.diff(self.offsets)[posts]),
            item=self.item[rows_of(self.offsets, posts)],
            **{name: own[posts] for name, own in columns.items() if own is not None},
        )

    def inputs(self) -> Inputs:
        return Inputs(
            reader_ids={"user": len(self.user_ids)},
            item_ids={"candidates": len(self.item_ids)},
            sizes={"words": len(self.vocabulary) + 1},
        )

    def batch(self, posts: np.ndarray) -> Arrays:
        own, tags = self.select(posts), np.arange(len(self.item_ids))
        labels = np.zeros((len(posts), len(tags)), np.float32)
        labels[np.repeat(np.arange(len(posts)), np.diff(own.offsets)), own.item] = 1
        batch = {"user": own.user, "words": own.words, "image": own.image, "labels": labels}
        return {key: batch[key] for key in batch if batch[key] is not None} | {
            "candidates": tags[None]
        }

    def batches(
        self, model: RankingModel, training: Training, rng: np.random.Generator
    ) -> Iterator[Arrays]:
        return map(self.batch, chunks(rng.permutation(len(self.user)), training.batch_size))

    def recommend(
        self,
        model: RankingModel,
        training: Training,
        user: Any,
        text: Any = None,
        image: Any = None,
    ) -> tuple[Any, Any]:
        """The ids and scores of all tags, for a new post."""
        known = np.flatnonzero(self.user_ids == str(user))
        batch = {"user": known if len(known) else [0], "candidates": [range(len(self.item_ids))]}
        if "tagged texts" in model.needs:
            if text is None:
                raise RecgymError("This model tags texts: give it a text.")
            batch["words"] = encode_texts([text], self.vocabulary)
        if "tagged images" in model.needs:
            if image is None:
                raise RecgymError("This model tags images: give it an image.")
            batch["image"] = np.stack([load_image(image, Path())])
        return self.item_ids, model.infer(batch)[0]


def posts_of(table: pd.DataFrame, folder: Path, times: np.ndarray | None) -> Posts:
    """From a tidy table with `tags`, and `text` or `image`. Image paths start at `folder`."""
    tags = table["tags"].map(_split_tags)
    values.refuse_where(tags.str.len() == 0, table["tags"], "tags such as 'sun|beach'")
    item, item_ids = pd.factorize(tags.explode(), sort=True)
    user, user_ids = np.full(len(table), -1), []
    if "user_id" in table:
        ids = values.parse_ids(table["user_id"].dropna()).astype("str")
        user, user_ids = pd.factorize(ids.reindex(table.index), sort=True)
    texts = table["text"].fillna("") if "text" in table else None
    vocabulary = vocabulary_of(() if texts is None else texts)
    images = None
    if "image" in table:
        values.refuse_where(table["image"].isna(), table["image"], "the path of an image")
        images = np.stack([load_image(cell, folder) for cell in table["image"]])
    return Posts(
        user=user + 1,
        offsets=offsets_of(tags.str.len().to_numpy()),
        item=item,
        user_ids=np.array(["", *user_ids], object),
        item_ids=np.array(item_ids, object),
        vocabulary=vocabulary,
        words=None if texts is None else encode_texts(texts, vocabulary),
        image=images,
        time=times,
    )


def folded(text: object) -> str:
    """Text as it is compared, whatever its case and however its accents are encoded."""
    return unicodedata.normalize("NFKC", str(text)).casefold()


def _split_tags(cell: Any) -> list[str]:
    if not pd.api.types.is_list_like(cell):
        cell = [] if pd.isna(cell) else re.split(r"[|,;]|\s#", str(cell))
    return sorted({folded(tag).strip().removeprefix("#") for tag in cell} - {""})


def _words_in(text: object) -> list[str]:
    """Hashtags are left out, since they are the answer."""
    return _WORD.findall(re.sub(r"#\w+", " ", folded(text)))[:MAX_WORDS]


def vocabulary_of(texts: Iterable[object]) -> np.ndarray:
    counts = Counter(word for text in texts for word in _words_in(text))
    return np.array([word for word, _ in counts.most_common(MAX_VOCABULARY)], object)


def encode_texts(texts: Iterable[object], vocabulary: np.ndarray) -> np.ndarray:
    """(texts, words), padded with 0. Words outside the vocabulary are skipped."""
    number = {word: place for place, word in enumerate(vocabulary, 1)}
    rows = [[number[word] for word in _words_in(text) if word in number] for text in texts]
    words = np.zeros((len(rows), max(1, *map(len, rows))), np.int32)
    for padded, row in zip(words, rows, strict=True):
        padded[: len(row)] = row
    return words


def load_image(source: Any, folder: Path) -> np.ndarray:
    """(side, side, 3) bytes, from a path or from an array of bytes."""
    is_array = isinstance(source, np.ndarray)
    path = "an array" if is_array else folder / Path(str(source).replace("\\", "/")).expanduser()
    try:
        with Image.fromarray(source) if is_array else Image.open(path) as image:
            upright = ImageOps.exif_transpose(image).convert("RGB")
            return np.array(upright.resize((IMAGE_SIDE, IMAGE_SIDE)))
    except (OSError, TypeError, ValueError, Image.DecompressionBombError) as error:
        raise RecgymError(f"{path} cannot be read as an image: {error}.") from None
