"""What an agent's topic and article indices stand for."""

import json
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recgym.errors import RecgymError
from recgym.features.articles import TICK
from recgym.features.columns import NUM_TOPICS
from recgym.simulators import Simulator

_ARRAYS = ("born", "topic", "topic_from")
_PREFIX = "catalogue."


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
    """No index from this one up has been met, not even among articles that the world invented."""

    @classmethod
    def of(cls, world: Simulator, site: Any = None) -> Self:
        """`site` is an environment, which may go on past the world's own articles."""
        timeline, model = world.timeline, world.trait_model
        item_ids = np.arange(len(timeline.born) if model is None else 0)
        first_unseen = len(timeline.born)
        if (longer := getattr(site, "timeline", None)) is not None:
            met = longer.between(longer.first_tick, math.ceil(site.end / TICK)).article
            first_unseen = max(first_unseen, int(met.max()) + 1)
        return cls(
            world.name,
            world.timezone,
            [str(name) for name in world.topics],
            model is not None and len(model.centroids) > 0,
            *(timeline.born, timeline.topic, timeline.topic_from),
            item_ids if world.events is None else world.events.item_ids,
            first_unseen,
        )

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
            unseen = max(self.first_unseen, other.first_unseen)
            return replace(other, item_ids=ids, first_unseen=unseen)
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
            and 0 <= catalogue.topic.min() <= catalogue.topic.max() <= len(catalogue.topics)
            and len(catalogue.topics) < NUM_TOPICS
        ):
            raise KeyError("catalogue")
        return catalogue
