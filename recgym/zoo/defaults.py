"""Each model's settings for each task, chosen on validation data.

A model's own `Settings` hold the small sizes that suit a feed. The trainer's settings that are
listed here are the ones that have an effect, and so the ones that a user may change.
"""

from typing import Any

from recgym.zoo.registry import MODELS

Table = dict[str, dict[str, Any]]


def _table(shared: dict[str, Any], own: Table, *families: str) -> Table:
    """`shared` for the models in `own` and in `families`, less the keys that a model lacks."""
    architecture = {"embedding_size", "hidden_sizes", "dropout"}
    names = [*own, *(name for name, entry in MODELS.items() if entry.family in families)]
    return {
        name: {
            key: value
            for key, value in (shared | own.get(name, {})).items()
            if key not in architecture or key in MODELS[name].model.Settings.model_fields
            if value is not None
        }
        for name in names
    }


def _training(batch_size: int, rate: float, table_l2: float = 0, **more: Any) -> dict[str, Any]:
    stopping = {"epochs": 100, "patience": 5, "averaging": 0.5}
    penalties = {"table_l2": table_l2, "weight_l2": 0.0}
    return stopping | penalties | {"batch_size": batch_size, "learning_rate": rate} | more


_PAIRS = _table(
    _training(2048, 0.005, 1e-5, loss="bce", negatives=4, embedding_size=64),
    {
        "mf": {"loss": "squared", "l2": 0.05, "table_l2": 0},
        "bpr": {"loss": "bpr", "l2": 0.004, "table_l2": 0},
        "gmf": {"table_l2": 5e-5},
        "ncf": {"embedding_size": 32, "hidden_sizes": (64, 32)},
        "neumf": {"embedding_size": 32, "hidden_sizes": (64, 32), "table_l2": 7e-5},
        "cccfnet": {"loss": "squared", "embedding_size": 32, "table_l2": 1e-4},
        "cmn": {"loss": "bpr", "negatives": 1, "embedding_size": 32},
        "rule-mlp": {"embedding_size": 32, "hidden_sizes": (64, 32)},
        "deepconn": {"batch_size": 256, "embedding_size": 16, "hidden_size": 32, "negatives": 2},
    },
)
_ROWS = _table(
    _training(128, 0.003, patience=10, epochs=200),
    {
        "i-autorec": {"table_l2": 0.01},
        "u-autorec": {"table_l2": 0.01},
        "cdae": {"table_l2": 0.001, "negative_weight": 0.5},
        "mult-vae": {},
        "bivae": {"hidden_size": 100, "latent_size": 32, "table_l2": 0.01},
    },
)
_SEQUENCES = _table(
    _training(2048, 0.01, 2e-5, loss="softmax", negatives=128, history=20, patience=3)
    | {"embedding_size": 64, "dropout": 0.2, "averaging": 0.7},
    {
        "hrm": {"basket_pooling": "mean", "user_pooling": "mean", "dropout": 0.1, "negatives": 256},
        "fossil": {"history": 50, "dropout": 0.3, "table_l2": 1e-5},
        "gru4rec": {"batch_size": 1024, "dropout": 0.3, "table_l2": 3e-5},
        "caser": {"window": 5, "horizontal_filters": 8, "horizon": 2},
        "nextitnet": {"dilations": (1, 4), "learning_rate": 0.005, "table_l2": 0},
        "sasrec": {"blocks": 2, "heads": 2, "history": 10, "dropout": 0.25, "averaging": 0.8}
        | {"learning_rate": 0.005, "table_l2": 1e-5, "weight_l2": 1e-5},
        "rrn": {"loss": None, "history": None, "negatives": 4, "batch_size": 16384}
        | {"embedding_size": 32, "table_l2": 1e-5},
    },
    "sequential",
)
_FIELDS = _table(
    _training(1024, 0.01, 1e-5, loss="bce", negatives=4, history=10, patience=3)
    | {"embedding_size": 32, "hidden_sizes": (64, 32)},
    {"ffm": {"embedding_size": 16}, "dien": {"embedding_size": 16}},
    "interaction",
)

_REFIT_LIMITS = {"batch_size": 512, "embedding_size": 16, "hidden_size": 32, "latent_size": 16}

DEFAULTS: dict[str, Table] = {
    "next": _PAIRS | _ROWS | _SEQUENCES | _FIELDS,
    "clicks": _PAIRS
    | _ROWS
    | _table(_training(128, 0.005, 1e-3, patience=3), {}, "interaction", "sequential"),
    "feed": _table(
        {"batch_size": 256, "learning_rate": 0.01, "table_l2": 0.01, "weight_l2": 0.0},
        {
            "fm": {"weight_l2": 0.002},
            "deepfm": {"weight_l2": 0.002},
            "wide-deep": {"learning_rate": 0.003, "weight_l2": 3e-4},
            "fnn": {"pretrain_epochs": 1},
        },
        "interaction",
        "sequential",
    ),
    "refit": {
        name: {key: own[key] for key in own if key not in ("patience", "averaging")}
        | {"epochs": 8, "learning_rate": 0.02}
        | {key: min(own[key], most) for key, most in _REFIT_LIMITS.items() if key in own}
        for name, own in (_PAIRS | _ROWS).items()
    },
    "ratings": _table(
        _training(1024, 0.005, 2e-4, embedding_size=32, hidden_sizes=(64, 32)),
        {
            "mf": {"l2": 0.1, "table_l2": 0},
            "gmf": {},
            "ncf": {},
            "neumf": {},
            "cccfnet": {},
            "rrn": {"hidden_sizes": None, "batch_size": 4096},
            "deepconn": {"batch_size": 256, "embedding_size": 16, "hidden_size": 32, "table_l2": 0},
        },
        "interaction",
    )
    | _table(
        _training(128, 0.003, 0.03, patience=10, epochs=200),
        {"i-autorec": {}, "u-autorec": {}, "cdae": {"corruption": 0.25}},
    ),
    "libfm": _table(
        _training(512, 0.003, 1e-4, patience=3, embedding_size=16, hidden_sizes=(256, 128)),
        {
            "lr": {"learning_rate": 0.02, "table_l2": 1e-5},
            "ffm": {"embedding_size": 4},
            "fnn": {"pretrain_epochs": 10},
        },
        "interaction",
    ),
    "tags": _table(
        _training(64, 0.005, embedding_size=32, dropout=0.1),
        {"hashtag-cnn": {}, "image-tag-cnn": {"filters": 16}},
    ),
}
