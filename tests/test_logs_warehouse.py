"""Exports that need a description: separate tables, filters, events and anonymous readers."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from recgym import RecgymError, read_log
from recgym.logs.options import Description

SHOWN = """\
page_view,uid,story,ts,surface
a,1,10,2026-03-04 08:00:00,front
a,1,11,2026-03-04 08:00:00,front
b,1,10,2026-03-04 08:10:00,Home
c,2,11,2026-03-04 08:20:00,newsletter
d,,11,2026-03-04 08:30:00,front
e,0,10,2026-03-04 08:30:00,front
"""
CLICKS = """\
view,uid,story,ts,dwell_ms
a,1,11,2026-03-04 08:00:20,4000
a,1,11,2026-03-04 08:00:50,61500
b,1,10,2026-03-04 08:10:05,
c,2,11,2026-03-04 08:20:09,1000
d,,11,2026-03-04 08:30:30,2000
"""
DESCRIPTION = """\
path: shown.csv
columns: {request_id: page_view, user_id: uid, item_id: story, time: ts}
where: {surface: [front, home]}
anonymous: [0]
clicks:
  path: clicks.csv
  columns: {request_id: view, read_time: dwell_ms}
read_time_unit: ms
articles:
  path: stories.csv
  columns: {item_id: id, topic: desk}
"""
COLUMNS = {"user_id": "uid", "item_id": "story", "time": "ts"}


def frame(text):
    return pd.read_csv(io.StringIO(text))


def test_a_warehouse_export(tmp_path):
    stories = "id,desk\n10,sport\n11,news\n12,news\n"
    texts = {
        "shown.csv": SHOWN,
        "clicks.csv": CLICKS,
        "stories.csv": stories,
        "a.yaml": DESCRIPTION,
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    log = read_log(tmp_path / "a.yaml")
    rows = log.impressions
    assert rows["user_id"].tolist() == ["1", "1", "1", "anonymous-d", "anonymous-e"]
    assert rows["clicked"].tolist() == [0, 1, 1, 1, 0]
    np.testing.assert_equal(rows["read_time"].tolist(), [np.nan, 61.5, np.nan, 2, np.nan])
    assert log.articles.to_dict("list") == {"item_id": [10, 11], "topic": ["sport", "news"]}
    assert log.dropped == {
        "rows with another surface": 1,
        "clicks on articles not shown": 1,
        "repeated clicks": 1,
        "articles never shown": 1,
    }
    assert any(note.startswith("2 rows are anonymous") for note in log.assumed)


def test_a_click_with_no_request_goes_to_the_latest_showing_within_30_minutes():
    times = ["07:59:00", "08:12:00", "08:31:00", "08:01:00"]
    clicks = pd.DataFrame(
        {"uid": 1, "story": [11, 10, 11, 11], "ts": [f"2026-03-04 {t}" for t in times]}
    )
    clicks["surface"] = ["front", "front", "front", "search"]
    log = read_log(
        frame(SHOWN)[:3], clicks=clicks, columns=COLUMNS, where={"surface": ["front", "home"]}
    )
    assert log.impressions["clicked"].tolist() == [0, 0, 1]
    assert log.dropped == {"clicks with another surface": 1, "clicks on articles not shown": 2}


def test_a_folder_with_a_clicks_file_and_partitions(tmp_path):
    """The click on article 10 came from the home page, though the front page showed it too."""
    for surface, rows in frame(SHOWN).groupby("surface"):
        (tmp_path / f"surface={surface}").mkdir()
        rows.drop(columns="surface").to_parquet(tmp_path / f"surface={surface}" / "part-0.parquet")
    (tmp_path / "clicks.csv").write_text(CLICKS)
    log = read_log(tmp_path, columns=COLUMNS, where={"surface": "front"})
    assert log.impressions["clicked"].tolist() == [0, 1, 0]
    assert log.dropped["rows without user_id"] == 1


def test_anonymous_rows_without_request_ids_are_told_apart_by_time():
    rows = frame(SHOWN).assign(uid=["guest", "guest", "Guest", 2, None, None], clicked=0)
    log = read_log(rows, columns=COLUMNS, anonymous=["guest"])
    assert pd.factorize(log.impressions["user_id"])[0].tolist() == [0, 0, 1, 2, 3, 3]


EVENTS = """\
user_id,item_id,time,type,position
1,10,2026-03-04 08:00:00,view,1
1,11,2026-03-04 08:00:00,view,2
1,11,2026-03-04 08:00:09,Click,
1,11,2026-03-04 08:01:00,like,
1,11,2026-03-04 08:01:30,scroll,
"""


def read_events(**events):
    return read_log(frame(EVENTS), columns={"event": "type"}, events=events)


def test_an_event_log():
    log = read_events(shown="view", clicked=["click", "like"], ignored="scroll")
    assert log.impressions[["position", "clicked"]].to_numpy().tolist() == [[1, 0], [2, 1]]
    assert log.dropped == {"'scroll' events": 1, "repeated clicks": 1}


def test_an_event_log_of_clicks_alone():
    log = read_events(clicked="view", ignored=["click", "like", "scroll"])
    assert log.impressions["clicked"].tolist() == [1, 1]


def test_event_types_must_all_be_mapped():
    with pytest.raises(RecgymError, match=r"'type' holds types of event \(view, click, like"):
        read_log(frame(EVENTS))
    with pytest.raises(RecgymError, match="'like' in data row 4"):
        read_events(shown="view", clicked="click")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"surfce": "front"}}, "no column 'surfce' to filter. Did you mean 'surface'"),
        ({"where": {"surface": "app"}}, "empty: .* 6 rows with another surface"),
        ({"clicks": frame(CLICKS).assign(story=99)}, "none of the 5 clicks"),
        ({"clicks": frame(CLICKS)[:0]}, "the click table: it is empty"),
        ({"clicks": frame(CLICKS).drop(columns="ts")}, "no column 'time'"),
        ({"clicks": frame(CLICKS), "anonymous": True}, "to place an anonymous click"),
        ({"clicks": {"path": "a.csv", "colums": {}}}, "Did you mean 'columns'"),
        ({"articles": "nowhere.csv"}, "nowhere.csv: no such file"),
        ({"events": {"shown": "view", "clicked": "view"}}, "'view' is listed twice"),
        ({"events": {"view": "shown"}}, "'shown', 'clicked' or 'ignored'"),
        ({"read_time_unit": "hours"}, "'ms', 's' or 'min'"),
    ],
)
def test_a_bad_description_names_its_cause(options, message):
    with pytest.raises(RecgymError, match=message):
        read_log(frame(SHOWN), columns=COLUMNS, **options)


def test_the_docs_name_every_key_and_their_descriptions_are_valid():
    page = (Path(__file__).parents[1] / "docs" / "logs.md").read_text(encoding="utf-8")
    assert [key for key in Description.model_fields if f"| `{key}` |" not in page] == []
    export, events = (
        Description.parse(yaml.safe_load(block), "docs")
        for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    )
    assert (export.anonymous, events.events["clicked"]) == (["0"], ["click", "like"])
