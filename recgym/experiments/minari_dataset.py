"""A live site's requests as a Minari dataset, with one episode for each reader."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recgym.envs import RecNewsLiveEnv
from recgym.errors import import_extra
from recgym.features.columns import Observations

DATASET_ID = "recgym/feed-v0"
_INFOS = ("slate", "slate_clicks", "slate_read_time", "request_time", "propensity")


def write_dataset(
    folder: Path, site: RecNewsLiveEnv, served: dict[str, np.ndarray], algorithm: str
) -> None:
    """`folder` becomes a root of datasets. `served` has a row for each request, in time order."""
    minari = import_extra("minari", "minari")
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    # Minari's own `create_dataset_from_buffers` takes its folder only from the environment.
    (folder / DATASET_ID).mkdir(parents=True)
    spaces = site.single_observation_space, site.single_action_space
    storage = MinariStorage.new(folder / DATASET_ID / "data", *spaces, data_format="arrow")
    storage.update_metadata(
        {
            "dataset_id": DATASET_ID,
            "minari_version": minari.__version__,
            "algorithm_name": algorithm,
            "description": f"Simulated readers of the recgym world '{site.simulator.name}'.",
        }
    )
    # Minari measures the whole folder after each episode, which takes quadratic time.
    measure, storage.get_size = storage.get_size, lambda: 0.0
    storage.update_episodes(EpisodeBuffer(**episode) for episode in _episodes(site, served))
    storage.update_metadata({"dataset_size": measure()})


def _episodes(site: RecNewsLiveEnv, served: dict[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    """Rewards and endings are those of `RecNews-v0`, with the site's closing as the horizon."""
    has_left, weight = site.has_left(), site.settings.activeness_weight
    last_activeness = site.activeness() * ~has_left
    order = np.argsort(served["readers"], kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(served["readers"][order])) + 1):
        reader, is_last = served["readers"][rows[0]], np.arange(len(rows)) == len(rows) - 1
        activeness = np.append(served["activeness"][rows[1:]], last_activeness[reader])
        padded = np.append(rows, rows[-1])  # no request follows the last
        yield {
            "observations": {key: served[key][padded] for key in Observations._fields},
            "actions": served["action"][rows],
            "rewards": served["slate_clicks"][rows].sum(axis=1) + weight * activeness,
            "terminations": is_last & has_left[reader],
            "truncations": is_last & ~has_left[reader],
            # The first row stands for the reset. Minari cannot read back an info with one axis.
            "infos": {
                key: np.pad(served[key][rows].reshape(len(rows), -1), ((1, 0), (0, 0)))
                for key in _INFOS
                if key in served
            },
        }
