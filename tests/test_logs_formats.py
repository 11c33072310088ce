"""The public logs: made-up rows in each format, and the counts of the real ones."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from recgym import RecgymError, read_log


def write(folder, texts, encoding="utf-8"):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))


@pytest.fixture
def made_up_ebnerd(tmp_path):
    day = pd.Timestamp("2023-05-18 07:00")
    for number, split in enumerate(("train", "validation")):
        (tmp_path / "eb" / split).mkdir(parents=True)
        requests = {
            "impression_id": [10 + number],
            "user_id": [5],
            "impression_time": [day + pd.Timedelta(days=7 * number)],
            "article_ids_inview": [[3, 1, 2]],
            "article_ids_clicked": [[1, 1]],
            "next_read_time": [9.0],
        }
        pd.DataFrame(requests).to_parquet(tmp_path / "eb" / split / "behaviors.parquet")
        times = [day - pd.Timedelta(days=1), day + pd.Timedelta(days=2)][: number + 1]
        history = {
            "user_id": [5],
            "impression_time_fixed": [times],
            "article_id_fixed": [[8, 9][: number + 1]],
        }
        pd.DataFrame(history).to_parquet(tmp_path / "eb" / split / "history.parquet")
    articles = {"article_id": [1, 2, 3], "category_str": list("aab"), "title": list("xyz")}
    articles |= {"published_time": day, "total_pageviews": 100}
    pd.DataFrame(articles).to_parquet(tmp_path / "eb" / "articles.parquet")
    return tmp_path / "eb"


def test_ebnerd_from_a_folder_or_zip(made_up_ebnerd):
    archive = shutil.make_archive(made_up_ebnerd, "zip", made_up_ebnerd.parent, "eb")
    for source in (made_up_ebnerd, archive):
        log = read_log(source)
        assert log.impressions["request_id"].tolist() == [10, 10, 10, 11, 11, 11]
        assert log.impressions.query("clicked == 1")["item_id"].tolist() == [1, 1]
        assert log.dropped == {"repeated clicks": 2}
        assert set(log.articles) == {"item_id", "topic", "published", "title"}
        assert log.reads["item_id"].tolist() == [8, 9]


def test_before_cuts_the_histories_too(made_up_ebnerd):
    reads = read_log(made_up_ebnerd).before("2023-05-19").reads
    assert reads["item_id"].tolist() == [8]
    assert reads["until"].tolist() == [pd.Timestamp("2023-05-19")]


BEHAVIORS = "1\tU7\t11/9/2019 6:42:51 PM\t\tN10-0 N9-1\n2\tU8\t11/10/2019 12:05:00 AM\tN3\tN9-0\n"


def test_mind_with_and_without_news(tmp_path):
    write(tmp_path, {"behaviors.tsv": BEHAVIORS})
    rows = read_log(tmp_path / "behaviors.tsv").impressions
    assert rows.astype(str).to_numpy().tolist() == [
        ["1", "U7", "N9", "2019-11-09 18:42:51", "1"],
        ["1", "U7", "N10", "2019-11-09 18:42:51", "0"],
        ["2", "U8", "N9", "2019-11-10 00:05:00", "0"],
    ]
    news = 'N9\tsports\tgolf\t"Open\tText\turl\t[]\t[]\nN10\tnews\tus\tNone\t\turl\t[]\t[]\n'
    write(tmp_path, {"news.tsv": news})
    articles = read_log(tmp_path).articles
    assert articles[["topic", "title"]].to_numpy().tolist() == [
        ["sports", '"Open'],
        ["news", "None"],
    ]


def test_mind_splits_keep_their_requests_apart(tmp_path):
    unlabelled = BEHAVIORS.replace("-0", "").replace("-1", "")
    splits = {"MIND_train": BEHAVIORS, "MIND_dev": BEHAVIORS, "MIND_test": unlabelled}
    write(tmp_path, {f"{split}/behaviors.tsv": text for split, text in splits.items()})
    assert read_log(tmp_path).summary()["requests"] == 4
    with pytest.raises(RecgymError, match="the test split lacks"):
        read_log(tmp_path / "MIND_test")


def test_globo_packed_or_not(tmp_path):
    header = "user_id,session_id,session_start,session_size,click_article_id,click_timestamp\n"
    clicks = "4,1,1506825423000,2,70,1506825424000\n4,1,1506825423000,2,71,1506825454000\n"
    metadata = "article_id,category_id,created_at_ts,words_count\n70,3,1506800000000,9\n71,5,,9\n"
    hours = {"clicks/clicks_hour_000.csv": header + clicks, "clicks/clicks_hour_001.csv": header}
    write(tmp_path / "open", hours | {"articles_metadata.csv": metadata})
    write(tmp_path / "packed", {"articles_metadata.csv": metadata})
    shutil.make_archive(tmp_path / "packed" / "clicks", "zip", tmp_path / "open", "clicks")
    shutil.make_archive(tmp_path / "all", "zip", tmp_path / "open")
    for name in ("open", "open/clicks", "packed", "packed/clicks.zip", "all.zip"):
        log = read_log(tmp_path / name)
        assert log.impressions["time"].dt.strftime("%X").tolist() == ["02:37:04", "02:37:34"]
        assert log.articles["topic"].tolist() == ["3", "5"]
        assert log.articles["published"][0] == pd.Timestamp("2017-09-30 19:33:20")


def test_open_bandit(tmp_path):
    rows = ",timestamp,item_id,position,click,propensity_score,user_feature_0\n"
    rows += "0,2019-11-24 00:01:03+00:00,1,3,1,0.25,a\n1,2019-11-24 00:01:03+00:00,0,2,0,0.5,a\n"
    items = ",item_id,item_feature_1\n0,0,ab\n1,1,cd\n"
    write(tmp_path, {"bts/men/men.csv": rows, "bts/men/item_context.csv": items})
    log = read_log(tmp_path)
    kept = log.impressions[["position", "clicked", "propensity"]]
    assert kept.to_numpy().tolist() == [[3, 1, 0.25], [2, 0, 0.5]]
    assert (log.summary()["users"], log.articles["topic"].tolist()) == (2, ["ab", "cd"])
    write(tmp_path, {"random/men/men.csv": rows})
    with pytest.raises(RecgymError, match="bts/men, random/men"):
        read_log(tmp_path)


MOVIELENS = {
    "100k": {
        "u.data": "1\t9\t4\t881250949\n1\t8\t2\t881250949\n",
        "u.item": "9|Été: 2|||url|0|0|0|1|1" + "|0" * 14,
    },
    "1m": {
        "ratings.dat": "1::9::4::881250949\n1::8::2::881250949\n",
        "movies.dat": "9::Été: 2::Animation|Drama\n",
    },
    "latest": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,9,4.0,881250949\n1,8,2.0,881250949\n",
        "movies.csv": "movieId,title,genres\n9,Été: 2,Animation|Drama\n",
    },
}


@pytest.mark.parametrize("release", MOVIELENS)
def test_movielens_keeps_the_files_order_within_a_second(tmp_path, release):
    write(tmp_path, MOVIELENS[release], "utf-8" if release == "latest" else "latin-1")
    log = read_log(tmp_path)
    kept = log.impressions[["item_id", "clicked", "rating"]]
    assert kept.to_numpy().tolist() == [[9, 1, 4], [8, 1, 2]]
    assert log.articles.loc[1].tolist() == [9, "Été: 2", "Animation"]


def read_real(name):
    path = Path(os.environ.get("RECGYM_DATA", ""), name)
    if "RECGYM_DATA" not in os.environ or not path.exists():
        pytest.skip(f"RECGYM_DATA does not name a folder that holds {name}")
    return read_log(path)


def test_real_globo():
    summary = read_real("globo/clicks.zip").summary()
    assert (summary["clicks"], summary["users"], summary["dropped"]) == (2_073_175, 272_733, {})
    assert summary["requests"] == 2_073_160
    assert "725,540 visits" in summary["assumed"][0]


def test_real_ebnerd_spans():
    log = read_real("ebnerd_demo")
    spans = [
        table["time"].agg(["min", "max"]).dt.round("h") for table in (log.impressions, log.reads)
    ]
    expected = ["05-18 07", "05-29 07", "04-27 07", "05-25 07"]
    assert pd.concat(spans).dt.strftime("%m-%d %H").tolist() == expected


def test_real_mind():
    log = read_real("mind_sample")
    counts = {"users": 4637, "requests": 5000, "impressions": 189_359, "clicks": 7542}
    assert log.summary().items() >= counts.items()
    assert log.articles["title"].count() + log.dropped["articles never shown"] == 2000


def test_real_open_bandit():
    uniform, thompson = (read_real(f"obd/{policy}").impressions for policy in ("random", "bts"))
    assert [(len(rows), rows["clicked"].sum()) for rows in (uniform, thompson)] == [
        (10_000, 46),
        (10_000, 69),
    ]
    weights = 1 / 34 / thompson["propensity"]
    reward = (weights * thompson["clicked"]).sum()
    estimates = reward / len(weights), reward / weights.sum()
    assert estimates == pytest.approx((0.00300863, 0.00318942), abs=1e-8)


def test_real_movielens():
    log = read_real("ml-100k")
    assert log.summary()["users"] == 943
    assert log.impressions["rating"].between(1, 5).sum() == 100_000
    assert log.articles[["title", "topic"]].notna().all(axis=None)
