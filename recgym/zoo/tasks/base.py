"""What every task can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from recgym.zoo.ranking import Inputs, RankingModel
from recgym.zoo.registry import Entry
from recgym.zoo.training import Training

NEEDS = {
    "fields": "users and items, or libFM features",
    "pairs": "user and item ids",
    "counts": "item ids or tags",
    "history": "each user's items in time order, from a column 'time'",
    "times": "a column 'time'",
    "topics": "the items' topics, in a column 'topic'",
    "content": "item attributes such as 'topic', or a second domain (auxiliary)",
    "graph": "a knowledge graph (triples), or item attributes such as 'topic'",
    "reviews": "a column 'review'",
    "tagged texts": "the columns 'text' and 'tags'",
    "tagged images": "the columns 'image' and 'tags'",
}
RANKING_METRICS = ("auc", "hit@10", "recall@10", "ndcg@10", "mrr")
OnProgress = Callable[[float], object]


class Task(ABC):
    name: ClassVar[str]
    """Its key in `recgym.zoo.defaults`."""
    offers: set[str]
    kept: Any
    """What a trained model keeps of the data, in order to recommend."""
    train: Any
    rated = False

    def metrics(self, entry: Entry) -> tuple[str, ...]:
        """The defaults. Those with an @ take any cut-off."""
        return ("rmse",) if self.rated else RANKING_METRICS

    def material(self, entry: Entry) -> tuple[Inputs, Any]:
        """What a model is built for, and trained on."""
        return self.train.inputs(entry.is_backbone), self.train

    @abstractmethod
    def validate(self, model: RankingModel, training: Training) -> float:
        """Higher is better."""

    @abstractmethod
    def test(
        self, model: RankingModel, training: Training, names: Sequence[str], on_progress: OnProgress
    ) -> dict[str, float]: ...
