"""Reading data, splitting it, measuring, and the `recgym zoo` commands."""

import json
import os
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zoo_data
from PIL import Image
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score
from test_zoo import data, quick, small_world
from typer.testing import CliRunner

import recgym
from recgym import RecgymError, zoo
from recgym.cli import app
from recgym.zoo import cold_start, metrics, tasks
from recgym.zoo.training import Training, train

SPLIT = "2026-01-07 06:00"


def test_hand_worked_metrics():
    scores = np.array([0.9, 0.8, 0.7, 0.6, 0.3, 0.2, 0.1, 0.5, 0.4])
    relevant = np.array([0, 1, 0, 1, 1, 0, 0, 0, 0])
    ranks, gain = metrics.rank_lists(scores, relevant, np.array([4, 3, 2])), 1 / np.log2(3)
    expected = {"auc": (1 / 4 + 1) / 2, "hit@1": 0.5, "hit@2": 1, "recall@2": 0.75, "mrr": 0.75}
    expected |= {"ndcg@2": (gain / (1 + gain) + 1) / 2, "mrr@1": 0.5}
    assert metrics.measure(ranks, expected) == pytest.approx(expected)
    assert metrics.rmse(np.array([1.0, 5.0]), np.array([2.0, 2.0])) == pytest.approx(5**0.5)


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(40, 15)), rng.random((40, 15)) < 0.3
    labels[:, 0] = True
    ranks = metrics.rank_lists(scores.ravel(), labels.ravel(), np.full(40, 15))
    assert ranks.measure("ndcg@5") == pytest.approx(ndcg_score(labels, scores, k=5))
    scores, labels = scores.round().ravel(), labels.ravel()
    assert metrics.auc(scores, labels) == pytest.approx(roc_auc_score(labels, scores))
    assert metrics.logloss(scores, labels) == pytest.approx(
        log_loss(labels, 1 / (1 + np.exp(-scores)))
    )


def test_equal_scores_earn_what_chance_would():
    counts = metrics.count_rivals(np.zeros((4000, 20)), np.zeros(4000, int))
    ranks = metrics.rank_targets(*counts, np.full(4000, 19))
    assert (ranks.measure("hit@5"), ranks.auc) == pytest.approx((0.25, 0.5), abs=0.02)


def test_the_last_item_is_ranked_among_the_unseen():
    taken = {"a": "pqrs", "b": "pqpt", "c": "ptq", "d": "r"}
    rows = [(user, item) for user in taken for item in taken[user]]
    table = pd.DataFrame(rows, columns=["user_id", "item_id"]).assign(time=10**9 + np.arange(12))
    task = tasks.NextItem(zoo.read_data(table.sample(frac=1, random_state=0)))
    assert "".join(task.data.item_ids[task.train.item]) == "pqppr"
    assert "".join(task.data.item_ids[task.data.item[task.held_out]]) == "stq"
    scores = zoo.train("popularity", table, metrics="auc")
    # s is tied with t; t is below r and tied with s; q is tied with r and above s.
    assert scores.scores["auc"] == pytest.approx((0.5 + 0.25 + 0.75) / 3)
    assert scores.recommend("d", 2)["item_id"].tolist() == ["p", "q"]


def test_folds_test_each_rating_once_and_never_train_on_it():
    folds = [tasks.Ratings(data("tastes"), (fold, 5)) for fold in range(5)]
    assert sorted(np.concatenate([fold.held_out for fold in folds])) == list(range(840))
    pairs = data("tastes").user * 1000 + data("tastes").item
    for fold in folds:
        unseen = pairs[np.concatenate([fold.held_out, fold.validation])]
        assert not np.isin(fold.train.user * 1000 + fold.train.item, unseen).any()


def test_early_stopping_keeps_the_best_epoch():
    model, seen, scores = zoo.build("bpr", data("tastes").inputs(False)), [], [1, 3, 2, 2, 9]

    def validate():
        seen.append(model.items.weight.detach().clone())
        return scores[len(seen) - 1]

    plan = Training(epochs=9, patience=2, averaging=0.5)
    assert train(model, data("tastes"), plan, np.random.default_rng(0), validate) == 2
    assert [weights.equal(model.items.weight) for weights in seen] == [False, True, False, False]


@pytest.fixture(scope="module")
def impressions():
    return recgym.read_log(small_world().simulate_log(readers=150, duration="3d", seed=1))


@pytest.fixture(scope="module")
def clicks_model(impressions):
    return zoo.train("deepfm", impressions, split=SPLIT, epochs=4)


def test_impressions_split_by_time_and_nothing_later_reaches_the_model(impressions, clicks_model):
    assert clicks_model.scores["auc"] > 0.6
    rows = impressions.impressions
    is_later = rows["time"] >= SPLIT
    shuffled = rows["clicked"][is_later].sample(frac=1, random_state=0).to_numpy()
    changed = rows.assign(clicked=np.append(rows["clicked"][~is_later], shuffled))
    blind = zoo.train("deepfm", replace(impressions, impressions=changed), split=SPLIT, epochs=4)
    assert blind.scores["auc"] == pytest.approx(0.5, abs=0.04)
    for pair in zip(blind.network.parameters(), clicks_model.network.parameters(), strict=True):
        assert pair[0].equal(pair[1])


def test_requests_of_one_article_are_scored_together():
    item = np.random.default_rng(0).integers(4, size=600)
    rows = pd.DataFrame({"user_id": np.arange(600), "item_id": item, "clicked": item == 2})
    log = rows.assign(time=10**9 + 600 * rows.index)
    scores = zoo.evaluate("fm", log)
    assert (list(scores), scores["auc"]) == (["auc", "logloss"], pytest.approx(1, abs=0.02))
    with pytest.raises(RecgymError, match="show one each"):
        zoo.evaluate("bpr", log)


def test_a_model_of_impressions_recommends_unread_articles(impressions, clicks_model, tmp_path):
    rows = impressions.impressions.query("clicked == 1")
    user = rows["user_id"].iloc[-1]
    for model in (clicks_model, zoo.train("itemcf", impressions)):
        model.save(tmp_path)
        best = zoo.load(tmp_path).recommend(user, 5)
        pd.testing.assert_frame_equal(best, model.recommend(user, 5))
        assert len(best) == 5
        assert not set(best["item_id"]) & set(
            rows["item_id"][rows["user_id"] == user].astype("str")
        )


def test_new_articles_are_ranked_by_the_last_hour_and_share_the_slate():
    clicks = cold_start.interactions_of(*np.array([[1, 2, 3], [7, 9, 9], [0] * 3, [0] * 3]), [])
    model = zoo.build("popularity", clicks.inputs(False))
    model.prepare(clicks, Training(), None)
    batch = {"candidates": np.array([[7, 20, 9, 21, 22, 23, 24]]), "history": np.zeros((1, 2), int)}
    batch |= {"mask": batch["candidates"] > 0, "topics": 0 * batch["candidates"]}
    batch["article"] = np.array([[9.0, 4, 0, 1, 3, 2, 0]])[..., None].repeat(20, -1)
    batch["pair"] = (batch["candidates"] == 24)[..., None].repeat(20, -1)  # it was read
    scores = cold_start.rank_with_new(model, clicks.item_ids, batch)[0]
    assert scores == pytest.approx([1 / 4, 7 / 8, 3 / 4, 1 / 8, 5 / 8, 3 / 8, 0])


@pytest.mark.parametrize("name", ["itemcf", "usercf", "bpr", "mult-vae", "i-autorec", "gru4rec"])
def test_no_array_has_a_cell_for_each_user_and_item(name):
    user = np.repeat(np.arange(8000), 3)
    table = pd.DataFrame({"user_id": user, "item_id": np.arange(24_000) * 7 % 8000})
    events = zoo.read_data(table.assign(time=10**9 + table.index))
    tracemalloc.start()
    zoo.evaluate(name, events, max_users=100, **quick(name, "next", epochs=1, batch_size=512))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 8000 * 2  # half of what float32 cells would take


def test_libfm_folders_split_as_documented(tmp_path):
    lines = zoo_data.xor_lines().splitlines(keepends=True)
    (tmp_path / "a.validation.libfm").write_text("".join(lines[:400]))
    (tmp_path / "a.test.libfm").write_text("".join(lines[400:]))
    for extra, sizes in (("notes.txt", [360, 40, 200]), ("a.train.libfm", [50, 400, 200])):
        (tmp_path / extra).write_text("".join(lines[:50]))
        read = zoo.read_data(tmp_path)
        assert [len(part.labels) for part in (read.train, read.validation, read.test)] == sizes
    model = zoo.train("fm", tmp_path, batch_size=8, learning_rate=0.1, out=tmp_path / "model")
    predicted = zoo.load(tmp_path / "model").predict(tmp_path / "a.test.libfm")
    assert log_loss(read.test.labels, predicted) == pytest.approx(model.scores["logloss"], abs=1e-4)


def test_libfm_lines_may_be_ragged_rated_and_untidy(tmp_path):
    text = (
        "\ufeff# made up\r\n" + "4.5 0:1 7:2 \r\n2\t1:1 3:1 7:0.5 # note\r\n\r\n1 8:1 0:1\r\n" * 40
    )
    (tmp_path / "rated.libfm").write_bytes(text.encode())
    read = zoo.read_data(tmp_path / "rated.libfm")
    assert read.layout.starts.tolist() == [0, 3, 7]
    assert set(map(tuple, read.train.columns["values"])) == {(1, 0, 2), (1, 1, 0.5), (1, 0, 1)}
    assert zoo.evaluate("lr", read, batch_size=8, learning_rate=0.1)["rmse"] < 0.1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2:1\n\n0 x:1\n", "line 3: '0 x:1'"),
        ("1 2:0,5\n", "line 1"),
        ("", "expected lines"),
        ("1 2:1\n0 3:1\n", "too few lines"),
        ("1 2:1\n" * 30, "both positives and negatives"),
    ],
)
def test_bad_libfm_names_the_cause(tmp_path, text, message):
    (tmp_path / "bad.libfm").write_text(text)
    with pytest.raises(RecgymError, match=message):
        zoo.evaluate("lr", tmp_path / "bad.libfm")


def test_tables_of_posts_and_reviews_read_from_files_as_from_frames(tmp_path):
    posts = zoo_data.tagged_images(12)
    for row, image in posts["image"].items():
        Image.fromarray(image).save(tmp_path / f"{row}.png")
    posts.assign(image=[f"{row}.png" for row in posts.index]).to_csv(
        tmp_path / "p.csv", index=False
    )
    assert np.array_equal(zoo.read_data(tmp_path / "p.csv").image, np.stack(posts["image"]))
    (tmp_path / "t.csv").write_text(
        'My posts\nBody;Tags\n"Hot, #sun day";#Sun #sea\nx;new york, sun\n'
    )
    read = zoo.read_data(tmp_path / "t.csv", columns={"text": "Body"})
    assert read.item_ids.tolist() == ["new york", "sea", "sun"]
    assert read.vocabulary.tolist() == ["hot", "day", "x"]
    table = zoo_data.tastes().sample(frac=1, random_state=0)
    table.rename(columns={"review": "Comment"}).to_csv(tmp_path / "r.tsv", sep="\t", index=False)
    read = zoo.read_data(tmp_path / "r.tsv", columns={"review": "Comment"})
    assert np.array_equal(read.words, data("tastes").words)
    assert np.array_equal(read.rating, data("tastes").rating)


def test_spelling_changes_no_word_tag_or_entity():
    posts = pd.DataFrame(
        {"text": ["Caf\u00e9 東京", "cafe\u0301"], "tags": ["T\u00e9", "#te\u0301"]}
    )
    read = zoo.read_data(posts)
    assert (read.vocabulary.tolist(), read.item_ids.tolist()) == (["café", "東", "京"], ["té"])
    triples = pd.DataFrame(
        {"film": [0, 1], "relation": ["By", "by"], "tail": ["Zo\u00eb", "zoe\u0308"]}
    )
    graph = zoo.read_data(zoo_data.tastes(), triples=triples, columns={"head": "film"}).graph
    assert graph.tolist() == [[1, 0, 61], [2, 0, 61]]


@pytest.mark.parametrize(
    ("name", "dropped", "settings", "message"),
    [
        ("sasrek", [], {}, "Did you mean 'sasrec'"),
        ("deepconn", ["review"], {}, "lacks: a column 'review'"),
        ("sasrec", ["time"], {}, "lacks: each user's items in time order"),
        ("ksr", ["topic"], {}, "lacks: a knowledge graph"),
        ("cccfnet", ["topic"], {}, "or a second domain"),
        ("rule-mlp", ["topic"], {}, "column 'topic'"),
        ("hashtag-cnn", [], {}, "the columns 'text' and 'tags'"),
        ("mf", ["rating"], {"folds": 5}, "needs a column 'rating'"),
        ("bpr", [], {"metrics": "rmse"}, "does not predict ratings"),
        ("bpr", [], {"metrics": "ndgc@5"}, "Did you mean 'ndcg@10'"),
        ("bpr", [], {"metrics": "logloss"}, "has no logloss"),
        ("bpr", [], {"split": "2026-01-05"}, "split is only for"),
        ("bpr", [], {"embeding_size": 4}, "Did you mean 'embedding_size'"),
        ("bpr", [], {"history": 4}, "'history' has no effect"),
        ("ease", [], {"epochs": 4}, "'epochs' has no effect"),
        ("sasrec", [], {"hidden_sizes": [4]}, "candidates with features"),
        ("bpr", [], {"device": "tpu9"}, "device 'tpu9' cannot be used"),
        ("mf", [], {"learning_rate": 1e30}, "diverged"),
        ("rule-mlp", [], {"rules": {"topic1": ["topik2"]}}, "Did you mean 'topic2'"),
    ],
)
def test_a_mistake_names_its_cause(name, dropped, settings, message):
    with pytest.raises(RecgymError, match=message):
        zoo.evaluate(name, zoo_data.tastes().drop(columns=dropped), **settings)


def zoo_command(*arguments):
    result = CliRunner().invoke(app, ["zoo", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_the_commands(tmp_path):
    assert [row["name"] for row in json.loads(zoo_command("list", "--json"))] == list(zoo.MODELS)
    assert "image-tag-cnn" in zoo_command("list")
    zoo_data.tastes().to_csv(path := tmp_path / "data.csv", index=False)
    given = "--set", "epochs=2", "--set", "hidden_sizes=[8, 4]", "--out", tmp_path / "model"
    scores = json.loads(zoo_command("evaluate", "ncf", path, "--json", *given))
    model = zoo.train("ncf", path, epochs=2, hidden_sizes=(8, 4))
    assert scores == model.scores
    best = json.loads(zoo_command("recommend", tmp_path / "model", 7, "-k", 3, "--json"))
    assert [row["item_id"] for row in best] == model.recommend(7, 3)["item_id"].tolist()
    table = zoo_command("evaluate", "ease,itemcf", "popularity", path, "--metric", "hit@3")
    assert [line.split()[0] for line in table.splitlines()] == [
        "model",
        "ease",
        "itemcf",
        "popularity",
    ]
    with pytest.raises(RecgymError, match="no user '999'"):
        zoo_command("recommend", tmp_path / "model", 999)


def test_the_docs_list_every_model_and_setting():
    pages = "".join(
        path.read_text("utf-8") for path in Path(__file__).parents[1].glob("docs/zoo*.md")
    )
    settings = {key for entry in zoo.MODELS.values() for key in entry.model.Settings.model_fields}
    assert [
        key for key in (*zoo.MODELS, *settings, *Training.model_fields) if f"`{key}`" not in pages
    ] == []


@pytest.mark.parametrize(
    ("folder", "name", "settings", "metric", "bounds"),
    [
        ("frappe", "fm", {}, "auc", (0.9301, 1)),
        ("ml-100k", "ease", {}, "ndcg@10", (0.067, 1)),
        ("ml-100k", "mf", {"folds": 5}, "rmse", (0, 0.944)),
    ],
)
def test_scores_on_real_data(folder, name, settings, metric, bounds):
    path = Path(os.environ.get("RECGYM_DATA", ""), folder)
    if "RECGYM_DATA" not in os.environ or not path.is_dir():
        pytest.skip(f"RECGYM_DATA does not name a folder that holds {folder}")
    assert bounds[0] < zoo.evaluate(name, path, **settings)[metric] < bounds[1]
