"""A site's production ranker: fresh articles that the reader has not seen, and some topics first.

In a scenario: `{name: production, type: production_ranker.py:rank, favoured: [sport]}`.
"""

import pandas as pd


def rank(candidates, favoured=(), lift=1.0):
    """A score for each row. This is where you would call your own model or service.

    The columns are `request_id`, `user_id`, `item_id`, `time`, `topic`, `published`, `history`, and
    the features of the article and of the pair.
    """
    days_old = (candidates["time"] - candidates["published"]) / pd.Timedelta(days=1)
    return lift * candidates["topic"].isin(favoured) - days_old - 2 * candidates["times_seen"]
