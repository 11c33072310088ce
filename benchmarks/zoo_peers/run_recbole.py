"""RecBole on its copy of MovieLens-100K. Run it with the Python of RecBole's own environment:

    python run_recbole.py MODEL [--epochs N] [--minutes N] [--seed N] [--settings JSON]

It prints one JSON object. Each user's last item is the test, and the one before it the validation.
Items already seen are never ranked. All else is at RecBole's defaults.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # for its own checkpoints

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import ModelType, get_model, get_trainer, init_seed

PROTOCOL = {
    "eval_args": {
        "split": {"LS": "valid_and_test"},
        "order": "TO",
        "group_by": "user",
        "mode": "full",
    },
    "metrics": ["Hit", "NDCG", "MRR"],
    "valid_metric": "MRR@10",
    "show_progress": False,
    "use_gpu": False,
}
ONE_NEGATIVE = {"distribution": "uniform", "sample_num": 1}


def timed(function, seconds):
    def run(*arguments, **options):
        start = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - start)
        return result

    return run


def exclude_seen(trainer, rows, users, items):
    """RecBole's sequential models rank seen items too. `rows` is the data in time order."""
    places = torch.full((users, items), torch.inf)
    places[rows["user_id"], rows["item_id"]] = torch.arange(len(rows), dtype=torch.float)
    rank_all = trainer._full_sort_batch_eval

    def rank_unseen(batch):
        asked, scores, *targets = rank_all(batch)
        own = places[asked["user_id"]]
        scores[own < own.gather(1, asked["item_id"][:, None])] = -torch.inf
        return asked, scores, *targets

    trainer._full_sort_batch_eval = rank_unseen


def run(name, epochs, minutes, seed, settings):
    torch.set_num_threads(1)
    settings = PROTOCOL | {"epochs": epochs, "seed": seed} | settings
    if get_model(name).type == ModelType.CONTEXT:  # by default these are scored on clicks alone
        columns = {"inter": ["user_id", "item_id", "timestamp"]}
        settings |= {"train_neg_sample_args": ONE_NEGATIVE, "load_col": columns, "threshold": None}
    elif name in ("FOSSIL", "HRM", "GRU4Rec", "Caser", "SASRec", "NextItNet"):  # full softmax
        settings["train_neg_sample_args"] = None
    config = Config(name, "ml-100k", config_dict=settings)
    init_seed(seed, True)
    dataset = create_dataset(config)
    rows = dataset.inter_feat.sort_values("timestamp", kind="stable")
    train, validation, test = data_preparation(config, dataset)
    start = time.process_time()
    model = get_model(name)(config, train._dataset)
    built = time.process_time() - start
    trainer = get_trainer(config["MODEL_TYPE"], name)(config, model)
    if config["MODEL_TYPE"] == ModelType.SEQUENTIAL:
        ids = {key: torch.tensor(rows[key].to_numpy()) for key in ("user_id", "item_id")}
        exclude_seen(trainer, type(train._dataset.inter_feat)(ids), *shape(dataset))
    training, scoring = [], []
    train_epoch = timed(trainer._train_epoch, training)

    def train_while_time_lasts(*arguments, **options):
        if time.process_time() - start > 60 * minutes:
            raise TimeoutError
        return train_epoch(*arguments, **options)

    trainer._train_epoch = train_while_time_lasts
    trainer._valid_epoch = timed(trainer._valid_epoch, scoring)
    is_cut_short = True
    with contextlib.suppress(TimeoutError):
        trainer.fit(train, validation, verbose=False)
        is_cut_short = False
    return {
        "model": name,
        "seed": seed,
        **trainer.evaluate(test),
        "validation_ndcg@10": trainer.best_valid_result["ndcg@10"],
        "epochs": len(training),
        "cut_short": is_cut_short,
        "build_seconds": built,
        "epoch_seconds": sorted(training)[len(training) // 2],
        "evaluation_seconds": sorted(scoring)[len(scoring) // 2],
    }


def shape(dataset):
    return dataset.user_num, dataset.item_num


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    parser.add_argument("--epochs", type=int, default=300)
    parser.add_argument("--minutes", type=float, default=600, help="of CPU time, at most")
    parser.add_argument("--seed", type=int, default=2020)
    parser.add_argument("--settings", type=json.loads, default={})
    given = vars(parser.parse_args())
    del sys.argv[1:]  # RecBole would read them too
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(json.dumps(run(**given)))
