"""DeepCTR-Torch on Frappe. Run it with the Python of DeepCTR-Torch's own environment:

    python run_deepctr.py MODEL FRAPPE [--epochs N] [--seed N]

It prints one JSON object. It trains on the first 90% of the validation file, and stops when the
rest has not improved for three epochs. Embeddings have 16 numbers, and a batch has 512 rows.
"""

import argparse
import contextlib
import copy
import io
import json
import statistics
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

sys.modules["requests"] = mock.Mock()  # or the next import would check its version online

from deepctr_torch import models  # noqa: E402
from deepctr_torch.inputs import SparseFeat  # noqa: E402

BUILDERS = {
    "fm": lambda fields, seed: models.DeepFM(fields, fields, dnn_hidden_units=(), seed=seed),
    "deepfm": lambda fields, seed: models.DeepFM(fields, fields, seed=seed),
    "wide-deep": lambda fields, seed: models.WDL(fields, fields, seed=seed),
    "dcn": lambda fields, seed: models.DCN(fields, fields, seed=seed),
    "ipnn": lambda fields, seed: models.PNN(fields, seed=seed),
    "nfm": lambda fields, seed: models.NFM(fields, fields, seed=seed),
    "afm": lambda fields, seed: models.AFM(fields, fields, seed=seed),
}


def read(path):
    return np.loadtxt(io.StringIO(path.read_text().replace(":1", "")), dtype=int)


def run(name, folder, epochs, seed):
    torch.set_num_threads(1)
    known, test = (read(folder / f"frappe.{part}.libfm") for part in ("validation", "test"))
    rows = np.vstack([known, test])
    columns = [np.unique(column, return_inverse=True)[1] for column in rows[:, 1:].T]
    fields = [SparseFeat(f"f{n}", column.max() + 1, 16) for n, column in enumerate(columns)]
    train, validation, test = (
        ([column[part] for column in columns], (rows[part, 0] > 0).astype(float))
        for part in np.split(np.arange(len(rows)), [len(known) * 9 // 10, len(known)])
    )
    model = BUILDERS[name](fields, seed)
    model.compile("adam", "binary_crossentropy")

    def auc(features, labels):
        return roc_auc_score(labels, model.predict(list(features), 2048))

    seconds, scores = [], []
    while len(scores) < epochs and len(scores) - np.argmax([0, *scores]) < 3:
        start = time.process_time()
        model.fit(list(train[0]), train[1], batch_size=512, verbose=0)
        seconds.append(time.process_time() - start)
        scores.append(auc(*validation))
        if scores[-1] == max(scores):
            best = copy.deepcopy(model.state_dict())
    model.load_state_dict(best)
    scoring = []
    for _ in range(3):
        start = time.process_time()
        score = auc(*test)
        scoring.append(time.process_time() - start)
    return {
        "model": name,
        "auc": score,
        "epochs": len(scores),
        "epoch_seconds": statistics.median(seconds),
        "evaluation_seconds": statistics.median(scoring),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("name", choices=BUILDERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1024)
    with contextlib.redirect_stdout(io.StringIO()):
        result = run(**vars(parser.parse_args()))
    print(json.dumps(result))
