"""What a slate costs or earns in later clicks, by changing when its reader comes back.

A reader's value is V = clicks + discount x V, where the discount falls with the time until their
next request. One least-squares fit tells how that discount depends on the marks that a slate left
on the reader, and another how the articles shown and clicked leave those marks.

V is one number for the site. A value per state would be highest for the marks that keen readers
happen to have, and the agent would try to give them to everyone.
"""

import numpy as np

from recgym.agents.base import Observation
from recgym.agents.choice import Worth
from recgym.agents.memory import Requests
from recgym.features.columns import ARTICLE_WIDTH, COLUMNS, CONTEXT_WIDTH, PAIR_WIDTH, READER_WIDTH

MARKS = [COLUMNS["reader"].index(name) for name in ("bounce_rate", "monotony")]
"""The reader's features that a slate changes by more than its number of clicks."""
_STATE = 1 + READER_WIDTH + CONTEXT_WIDTH
_ITEM = 1 + ARTICLE_WIDTH + PAIR_WIDTH
_CAUSES = _STATE, _ITEM, _ITEM, len(MARKS), 1  # state, shown, clicked, clicks x marks, overlaps
_AFTER = _STATE + 1 + len(MARKS)  # state, any click, new marks
_DISCOUNT, _CLICKS = _AFTER, _AFTER + 1
_RIDGE = 0.1
_STANDARD_ERRORS = 2  # an effect within this many of 0 is taken for none


class LongRun:
    def __init__(self) -> None:
        self.marks = np.zeros((sum(_CAUSES) + len(MARKS),) * 2)
        """The sums of products of the causes and the new marks."""
        self.waits = np.zeros((_CLICKS + 1,) * 2)
        """Those of the state after a slate, its discount and its clicks."""
        self.solve()

    def absorb(
        self, requests: Requests, later: np.ndarray, returned: np.ndarray, discounts: np.ndarray
    ) -> None:
        """`later` is each reader's features at their next request, if they `returned`."""
        causes = _causes_of(requests)
        rows = np.column_stack([causes, later[:, MARKS]])[returned]
        self.marks += rows.T @ rows
        marks = np.where(returned[:, None], later[:, MARKS], causes @ self._effects_on_marks())
        clicks = requests.clicked.sum(axis=1)
        rows = np.column_stack([causes[:, :_STATE], clicks > 0, marks, discounts, clicks])
        self.waits += rows.T @ rows
        self.solve()

    def solve(self) -> None:
        count, discounts, clicks = self.waits[0, [0, _DISCOUNT, _CLICKS]]
        value = clicks / max(count - discounts, 1)
        slopes = value * self._clear_effects_on_discount()
        # A mark fades, and until then costs as much at each later request.
        lasting = _regress(self.waits, _STATE, slice(_STATE + 1, _AFTER))[1:][MARKS].diagonal()
        self.mark_worth = slopes[1:] / (1 - lasting.clip(0, 0.98) * discounts / max(count, 1))
        """In clicks, of a rise of 1 in each of `MARKS`."""
        effects = np.split(self._effects_on_marks() @ self.mark_worth, np.cumsum(_CAUSES)[:-1])
        _, showing, click, self._by_marks, (self._overlap,) = effects
        self._level = 1 + slopes[0] + click[0]
        self._by_features = np.column_stack([click[1:], showing[1:]]).astype(np.float32)

    def worth(self, batch: Observation) -> Worth:
        by_article, by_pair = np.split(self._by_features, [ARTICLE_WIDTH])
        both = batch["article"] @ by_article + batch["pair"] @ by_pair
        level = self._level + batch["reader"][:, MARKS] @ self._by_marks
        return Worth(both[..., 0] + level[:, None], both[..., 1], self._overlap)

    def _effects_on_marks(self) -> np.ndarray:
        return _regress(self.marks, sum(_CAUSES), slice(sum(_CAUSES), None))

    def _clear_effects_on_discount(self) -> np.ndarray:
        """Of a click and of each mark, shrunk by their standard errors (a non-negative garrote)."""
        if (freedom := self.waits[0, 0] - _AFTER) <= 0:
            return np.zeros(_AFTER - _STATE)
        inverse = np.linalg.inv(self.waits[:_AFTER, :_AFTER] + _RIDGE * np.eye(_AFTER))
        effects = inverse @ self.waits[:_AFTER, _DISCOUNT]
        residual = self.waits[_DISCOUNT, _DISCOUNT] - effects @ self.waits[:_AFTER, _DISCOUNT]
        doubt = _STANDARD_ERRORS**2 * inverse.diagonal() * residual / freedom
        return (effects * (1 - doubt / np.maximum(effects**2, 1e-300)).clip(0))[_STATE:]


def _regress(sums: np.ndarray, inputs: int, outputs: slice) -> np.ndarray:
    """On the first columns."""
    return np.linalg.solve(sums[:inputs, :inputs] + _RIDGE * np.eye(inputs), sums[:inputs, outputs])


def _causes_of(requests: Requests) -> np.ndarray:
    shown, clicked, _ = requests
    mask, topics = shown["mask"], shown["topics"] * shown["mask"]
    items = np.concatenate([mask[..., None], shown["article"], shown["pair"]], axis=2)
    sums = (np.stack([mask, clicked], axis=1) @ items).reshape(len(mask), -1)
    by_marks = clicked.sum(axis=1)[:, None] * shown["reader"][:, MARKS]
    is_overlap = np.triu((topics[:, None] == topics[..., None]) & (topics[:, None] > 0), 1)
    state = np.ones(len(mask)), shown["reader"], shown["context"]
    return np.column_stack([*state, sums, by_marks, is_overlap.sum(axis=(1, 2))])
