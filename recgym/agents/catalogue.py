"""What an agent's topic and article indices stand for."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recgym.errors import RecgymError
from recgym.features.columns import MAX_ARTICLE_INDEX, NUM_TOPICS
from recgym.simulators import Simulator

_ARRAYS = ("born", "topic", "topic_from")
_PREFIX = "catalogue."
_LAST_START = MAX_ARTICLE_INDEX // 2  # after millions of articles, the oldest indices serve again


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A world's topics and articles. It holds nothing about readers."""

    world: str
    timezone: str
    topics: list[str]
    has_learned_topics: bool
    born: np.ndarray  # (articles,) like `topic` and `topic_from`, as in the timeline
    topic: np.ndarray
    topic_from: np.ndarray
    item_ids: np.ndarray  # (articles,) numbers in a synthetic world; (0,) in an anonymous one
    first_unseen: int
    """The agent has learned nothing under this index or a higher one."""
    edition: str | None = None
    """The news whose made-up articles it last learned about: those past the world's own, whose
    indices mean other articles under every seed."""
    shift: int = 0
    """What it added to their indices."""

    @classmethod
    def of(cls, world: Simulator) -> Self:
        timeline, model = world.timeline, world.trait_model
        item_ids = np.arange(len(timeline.born) if model is None else 0)
        return cls(
            world.name,
            world.timezone,
            [str(name) for name in world.topics],
            model is not None and len(model.centroids) > 0,
            *(timeline.born, timeline.topic, timeline.topic_from),
            item_ids if world.events is None else world.events.item_ids,
            len(timeline.born),
        )

    def shift_in(self, edition: str) -> int:
        """The made-up articles of any other news come after all that the agent has learned of."""
        if edition == self.edition:
            return self.shift
        shift = self.first_unseen - len(self.born)
        return shift if self.first_unseen < _LAST_START else 0

    def having_met(self, edition: str, shift: int, highest: int) -> Self:
        """After learning about articles of this news, up to the shifted index `highest`."""
        is_known = (edition, shift) == (self.edition, self.shift) and highest < self.first_unseen
        if is_known or highest < len(self.born):
            return self
        starts_over = not shift and self.first_unseen >= _LAST_START
        unseen = max(highest + 1, 0 if starts_over else self.first_unseen)
        return replace(self, edition=edition, shift=shift, first_unseen=unseen)

    def has_the_articles_of(self, other: Self) -> bool:
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in _ARRAYS)

    def moved_to(self, other: Self, agent: str, reads_articles: bool) -> Self:
        """For an agent that goes on in `other`, where its indices must mean the same."""
        if self.topics != other.topics:
            pairs = zip([*self.topics, None], [*other.topics, None], strict=False)
            place, names = next(pair for pair in enumerate(pairs, 1) if len(set(pair[1])) > 1)
            ours, theirs = ("missing" if name is None else f"'{name:.60}'" for name in names)
            fault = f"other topics: topic {place} was {ours}, and here is {theirs}"
        elif self.has_the_articles_of(other):
            ids = self.item_ids if len(self.item_ids) else other.item_ids
            return replace(self, world=other.world, timezone=other.timezone, item_ids=ids)
        elif self.has_learned_topics:
            fault = "other topics: they were learned anew, and only their names are the same"
        elif reads_articles:
            fault = "another catalogue of articles"
        else:
            return other
        raise RecgymError(
            f"Agent '{agent}' belongs to the world '{self.world}', and this '{other.world}' has "
            f"{fault}. Its embeddings would mean something else. Train it here, or to test it here "
            "all the same, load it with any_world=True or set agent.any_world = True."
        )

    def export(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """As JSON and arrays."""
        about = {
            key: value for key, value in vars(self).items() if key not in (*_ARRAYS, "item_ids")
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        arrays["item_ids"] = np.frombuffer(json.dumps(self.item_ids.tolist()).encode(), np.uint8)
        return about, {_PREFIX + name: arrays[name] for name in arrays}

    @classmethod
    def restore(cls, about: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        """Takes its own arrays out of `arrays`."""
        own: dict[str, Any] = {
            name: np.array(arrays.pop(_PREFIX + name)) for name in (*_ARRAYS, "item_ids")
        }
        own["item_ids"] = np.array(json.loads(own["item_ids"].tobytes()), object)
        catalogue = cls(**about, **own)
        articles = len(catalogue.born)
        if not (  # kernels check no index
            all(own[name].shape == (articles,) for name in _ARRAYS)
            and len(catalogue.item_ids) <= articles <= catalogue.first_unseen
            and 0 <= catalogue.shift < MAX_ARTICLE_INDEX
            and 0 <= catalogue.topic.min() <= catalogue.topic.max() <= len(catalogue.topics)
            and len(catalogue.topics) < NUM_TOPICS
        ):
            raise KeyError("catalogue")
        return catalogue
