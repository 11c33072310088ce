"""The members of a fitted world: a sample of the log's readers, each drawn from their posterior."""

import numpy as np

from recgym.features.columns import NUM_TOPICS
from recgym.simulators.engine import MEMBER
from recgym.simulators.evidence import Terms
from recgym.simulators.fitting.choice import ChoiceFit
from recgym.simulators.fitting.returns import Habits
from recgym.simulators.parameters import Parameters
from recgym.simulators.taste import APPETITE, prior_clicks

MAX_MEMBERS = 20_000
_MIN_ENTRANTS = 20


def make_population(
    readers: np.ndarray,
    habits: Habits,
    terms: Terms,
    choice: ChoiceFit,
    parameters: Parameters,
    rng: np.random.Generator,
) -> np.ndarray:
    """`readers` come in random order, and `habits` in theirs. Those who have left are left out."""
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

    spreads = np.full(NUM_TOPICS, parameters.taste_spread)
    spreads[APPETITE] = parameters.appetite_spread
    prior = np.array([prior_clicks(spread) for spread in spreads])
    observed, expected = prior + of_members(choice.inference.evidence).transpose(1, 0, 2)
    variance = np.log1p(1 / observed)
    utilities = rng.normal(np.log(observed / expected) - variance / 2, np.sqrt(variance))
    population["appetite"] = utilities[:, APPETITE]
    population["taste"] = utilities + spreads**2 / 2
    population["taste"][:, APPETITE] = 0
    affinity = of_members(terms.affinities.per_trait(choice.affinity_weights))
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
