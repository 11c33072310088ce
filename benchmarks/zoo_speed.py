"""The zoo's speed beside RecBole's and DeepCTR-Torch's, at the same sizes, batch and threads.

python benchmarks/zoo_speed.py DATA RECBOLE_PYTHON DEEPCTR_PYTHON [MODEL ...]

DATA holds `ml-100k` and `frappe`. Times are CPU seconds on one thread: the median training epoch,
and the median pass over the held-out data.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from recgym import zoo
from recgym.zoo import tasks, training
from recgym.zoo.settings import resolve

PEERS = Path(__file__).parent / "zoo_peers"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")

# The peers' default sizes, in our terms.
ON_FRAPPE = {
    "fm": {},
    "deepfm": {"hidden_sizes": (256, 128)},
    "wide-deep": {"hidden_sizes": (256, 128)},
    "dcn": {"hidden_sizes": (128, 128), "cross_layers": 2},
    "ipnn": {"hidden_sizes": (128, 128)},
    "nfm": {"hidden_sizes": (128, 128)},
    "afm": {"attention_size": 8},
}
PAIRS = {"embedding_size": 64, "batch_size": 2048, "negatives": 1}
# RecBole counts a positive and its negative as two rows of a pointwise batch.
POINTS = {"batch_size": 1024, "negatives": 1}
SEQUENCES = {"embedding_size": 64, "batch_size": 2048, "history": 50, "negatives": 1682}
ON_MOVIELENS = {
    "fm-ids": ("FM", {}, POINTS | {"embedding_size": 10, "history": 1}),
    "deepfm-ids": (
        "DeepFM",
        {},
        POINTS | {"embedding_size": 10, "history": 1, "hidden_sizes": [128] * 3, "dropout": 0.2},
    ),
    "itemcf": ("ItemKNN", {}, {"neighbours": 100}),
    "ease": ("EASE", {}, {}),
    "bpr": ("BPR", {}, PAIRS),
    "neumf": ("NeuMF", {}, PAIRS | POINTS | {"hidden_sizes": (128, 64), "dropout": 0.1}),
    "mult-vae": ("MultiVAE", {}, {"hidden_size": 600, "latent_size": 64, "batch_size": 2048}),
    "cdae": ("CDAE", {}, {"hidden_size": 64, "batch_size": 2048}),
    "fpmc": ("FPMC", {}, SEQUENCES | {"negatives": 1, "loss": "bpr", "dropout": 0}),
    "hrm": ("HRM", {}, SEQUENCES),
    "fossil": ("FOSSIL", {}, SEQUENCES),
    "sasrec": ("SASRec", {}, SEQUENCES | {"blocks": 2, "heads": 2, "inner_size": 256}),
    "gru4rec": ("GRU4Rec", {"hidden_size": 64}, SEQUENCES),
}


def ours(name, task, settings):
    entry, rng = zoo.find(name), np.random.default_rng(0)
    own, plan = resolve(entry, task.name, settings)
    inputs, data = task.material(entry)
    model, ends = entry.model(inputs, own).eval(), []
    with training.without_denormals():
        if list(model.parameters()):
            plan = plan.model_copy(update={"epochs": 6})
            training.train(
                model, data, plan, rng, None, lambda *_: ends.append(time.process_time())
            )
            epoch = statistics.median(np.diff(ends))
        else:
            epoch = timed(lambda: model.prepare(data, plan, rng))
        metrics = ["auc"] if task.name == "libfm" else ["hit@10", "ndcg@10", "mrr@10"]
        return epoch, timed(lambda: task.test(model, plan, metrics, lambda share: None))


def timed(function):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        function()
        seconds.append(time.process_time() - start)
    return statistics.median(seconds)


def theirs(python, script, *arguments):
    command = [python, PEERS / script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | ONE_THREAD)
    return json.loads(done.stdout)


def report(name, peer, own, other):
    cells = [f"{a:.3f} | {b:.3f} | {b / a:.1f}x" for a, b in zip(own, other, strict=True)]
    print(f"| `{name}` | {peer} | {' | '.join(cells)} |", flush=True)


def main(folder, recbole, deepctr, *names):
    print("| Model | Peer | Epoch | Peer's | Ratio | Evaluation | Peer's | Ratio |")
    frappe = tasks.Labels(zoo.read_data(Path(folder, "frappe")))
    for name, sizes in ON_FRAPPE.items():
        if name in names or not names:
            peer = theirs(deepctr, "run_deepctr.py", name, Path(folder, "frappe"), "--epochs", 3)
            own = ours(name, frappe, sizes | {"embedding_size": 16, "batch_size": 512})
            report(name, "DeepCTR-Torch", own, (peer["epoch_seconds"], peer["evaluation_seconds"]))
    movielens = tasks.NextItem(zoo.read_data(Path(folder, "ml-100k")))
    for name, (model, changes, sizes) in ON_MOVIELENS.items():
        if name in names or not names:
            limits = "--epochs", 5, "--minutes", 0.1, "--settings", json.dumps(changes)
            peer = theirs(recbole, "run_recbole.py", model, *limits)
            fit = peer["build_seconds" if name in ("itemcf", "ease") else "epoch_seconds"]
            own = ours(name.removesuffix("-ids"), movielens, sizes)
            report(name, "RecBole", own, (fit, peer["evaluation_seconds"]))


if __name__ == "__main__":
    if any(os.environ.get(name) != "1" for name in ONE_THREAD):  # they are read at import
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | ONE_THREAD))
    main(*sys.argv[1:])
