"""The members of a fitted world: a sample of the log's readers, with what it tells of each."""

import numpy as np

from recgym.features.columns import NUM_TOPICS
from recgym.simulators.engine import MEMBER
from recgym.simulators.fitting.returns import Habits
from recgym.simulators.fitting.slates import SlateFit
from recgym.simulators.parameters import Parameters
from recgym.simulators.taste import APPETITE

MAX_MEMBERS = 20_000
_MIN_ENTRANTS = 20


def make_population(
    readers: np.ndarray,
    habits: Habits,
    slates: SlateFit,
    parameters: Parameters,
) -> np.ndarray:
    """`readers` come in random order, and `habits` in theirs. Those who have left are left out."""
    terms, preferences = slates.terms, slates.preferences
    chosen = np.flatnonzero(~habits.has_left | habits.has_left.all())[:MAX_MEMBERS]
    population = np.zeros(len(chosen), MEMBER)
    population["reader"] = readers[chosen]
    population["return_rate"], population["away"] = habits.return_rate[chosen], habits.away[chosen]
    population["haste"] = 1 if habits.haste is None else habits.haste[chosen]
    late = np.flatnonzero(habits.came_late[chosen])
    population["entrant"] = np.resize(
        late if len(late) >= _MIN_ENTRANTS else np.arange(len(chosen)), len(chosen)
    )

    place = np.searchsorted(terms.readers, readers[chosen]).clip(max=len(terms.readers) - 1)
    has_slates = terms.readers[place] == readers[chosen]

    def of_members(values: np.ndarray) -> np.ndarray:
        return (values[place].T * has_slates).T

    taste, error = preferences.taste[:, np.where(has_slates, place, -1)]
    population["appetite"], population["taste_error"] = taste[:, APPETITE], error
    population["taste"][:, 1:] = taste[:, 1:]
    population["targeting"] = slates.clone.opinions.topic[0, readers[chosen]]
    affinity = of_members(terms.affinities.per_trait(preferences.affinity_weights))
    population["affinity"][:, : affinity.shape[1]] = affinity

    cells = np.repeat(terms.walk.reader, np.diff(terms.walk.offsets)) * NUM_TOPICS + terms.topics
    per_row = {
        "clicks": terms.choices.clicked,
        "shown": np.full(len(cells), 1 / (parameters.click_share or 1)),
    }
    for name, values in per_row.items():
        counts = np.bincount(cells, values, len(terms.readers) * NUM_TOPICS)
        counts = of_members(counts.reshape(-1, NUM_TOPICS))
        population[name], population[f"topic_{name}"][:, 1:] = counts.sum(axis=1), counts[:, 1:]
    return population
