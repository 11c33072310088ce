import bz2
import gzip
import io
import json
import lzma
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from recgym import RecgymError, read_log
from recgym.logs import files, tables

CLEAN = """\
request_id,user_id,item_id,time,clicked,position,topic,title
1,101,5001,2026-03-04 08:15:00,1,1,sport,"Café wins, again"
1,101,5002,2026-03-04 08:15:00,0,2,news,Rain
2,102,5001,2026-03-04 09:30:10,0,1,sport,"Café wins, again"
2,102,5003,2026-03-04 09:30:10,1,2,money,Rates
3,101,5003,2026-03-15 21:05:00,0,1,money,Rates
"""


def table():
    return pd.read_csv(io.StringIO(CLEAN))


def read_text(folder, text, encoding="utf-8", **options):
    (folder / "log [1].csv").write_bytes(text.encode(encoding))
    return read_log(folder / "log [1].csv", **options)


def assert_is_clean(log):
    clean = read_log(table())
    pd.testing.assert_frame_equal(log.impressions, clean.impressions)
    pd.testing.assert_frame_equal(log.articles, clean.articles, check_like=True)


def test_summary_of_a_plain_log(tmp_path):
    log = read_text(tmp_path, CLEAN)
    counts = {"users": 2, "items": 3, "requests": 3, "impressions": 5, "clicks": 2}
    span = {"start": "2026-03-04T08:15:00", "end": "2026-03-15T21:05:00"}
    assert log.summary().items() >= (counts | span).items()
    assert log.articles["title"].tolist() == ["Café wins, again", "Rain", "Rates"]


def with_times(convert):
    return table().assign(time=convert(pd.to_datetime(table()["time"]))).to_csv(index=False)


def seconds(times):
    return times.astype("datetime64[s]").astype("int64")


SAVED_FORMS = {
    "semicolons": table().to_csv(index=False, sep=";"),
    "tabs": table().to_csv(index=False, sep="\t"),
    "index column": table().to_csv(),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "headers": CLEAN.replace("user_id,item_id,time", " User ID,Item-Id,TIME "),
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,,,,,\n  \n2,", 1),
    "title": "Clicks in March\n\n" + CLEAN,
    "padded title": "Clicks in March,,,,,,,\n" + CLEAN,
    "unsorted": table()[::-1].to_csv(index=False),
    "words": table().assign(clicked=["yes", "No", "FALSE", "true", "0.0"]).to_csv(index=False),
    "float ids": table().astype({"user_id": float}).to_csv(index=False),
    "from zero": table().eval("position = position - 1").to_csv(index=False),
    "pasted together": CLEAN.replace("\n3,", f"\n{CLEAN.splitlines()[0]}\n3,"),
    "blank for no click": table().assign(clicked=[1, None, None, 1, None]).to_csv(index=False),
    "day first": with_times(lambda times: times.dt.strftime("%d.%m.%Y %H:%M:%S")),
    "month first": with_times(lambda times: times.dt.strftime("%m/%d/%Y %H:%M:%S")),
    "seconds": with_times(seconds),
    "milliseconds": with_times(lambda times: 1000 * seconds(times)),
    "zones": with_times(lambda times: times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_give_the_same_log(tmp_path, form):
    assert_is_clean(read_text(tmp_path, SAVED_FORMS[form]))


def test_a_byte_order_mark_names_utf_16(tmp_path):
    assert_is_clean(read_text(tmp_path, SAVED_FORMS["tabs"], "utf-16"))


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_of_the_article_table_give_the_same_log(tmp_path, form):
    (tmp_path / "articles.csv").write_bytes(SAVED_FORMS[form].encode())
    log = read_log(table().drop(columns=["topic", "title"]), articles=tmp_path / "articles.csv")
    assert log.articles[["item_id", "topic", "title"]].equals(read_log(table()).articles)


def test_containers_give_the_same_log(tmp_path):
    table().to_parquet(tmp_path / "log.parquet")
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    shutil.make_archive(tmp_path / "log", "zip", tmp_path, "log.parquet")
    (tmp_path / "parts").mkdir()
    for part, rows in enumerate((table()[:2], table()[2:])):
        rows.to_parquet(tmp_path / "parts" / f"part-{part}.parquet", index=False)
    table().to_parquet(tmp_path / "log.parquet.gzip", compression="gzip")
    (tmp_path / "parts" / "_SUCCESS").touch()
    (tmp_path / "log.tsv.bz2").write_bytes(bz2.compress(SAVED_FORMS["tabs"].encode()))
    (tmp_path / "log.csv.xz").write_bytes(lzma.compress(CLEAN.encode()))
    table().to_json(tmp_path / "log.jsonl.gz", orient="records", lines=True)
    table().to_json(tmp_path / "log.json", orient="records")
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export/shown.csv", table().iloc[:, :6].to_csv(index=False))
        archive.writestr("export/articles.csv", table()[["item_id", "topic", "title"]].to_csv())
        archive.writestr("export/README.txt", "March")
        archive.writestr("__MACOSX/export/._shown.csv", "")
    table().to_parquet(tmp_path / "0000_part_00")
    assert len(list(tmp_path.iterdir())) == 11
    for source in tmp_path.iterdir():
        assert_is_clean(read_log(source))


@pytest.mark.parametrize("backend", ["pyarrow", "numpy_nullable"])
def test_other_dataframe_types_give_the_same_log(backend):
    rows = table().astype({"time": "datetime64[ns, UTC]"})
    assert_is_clean(read_log(rows.convert_dtypes(dtype_backend=backend)))
    assert_is_clean(read_log(rows.astype("category").set_index("user_id")))


def test_parts_must_have_the_same_columns(tmp_path):
    table().to_csv(tmp_path / "a.csv")
    table().drop(columns="position").to_csv(tmp_path / "b.csv")
    with pytest.raises(RecgymError, match=r"b.csv: only some .* 'position'"):
        read_log(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_long_ids_with_a_gap_keep_every_digit(tmp_path, suffix):
    ids = [2**63 - 1, 2**63 - 2, -(2**63), None]
    rows = pd.DataFrame({"user_id": pd.array(ids), "item_id": "007", "time": 1_772_000_000})
    path = tmp_path / f"log.{suffix}"
    writers = {"csv": rows.to_csv, "parquet": rows.to_parquet}
    lines = (json.dumps({"user_id": name, "item_id": "007", "time": 1}) + "\n" for name in ids)
    writers.get(suffix, lambda path: path.write_text("".join(lines)))(path)
    log = read_log(path)
    assert log.impressions["user_id"].tolist() == sorted(ids[:3])
    assert log.articles["item_id"].tolist() == ["007"]


@pytest.mark.parametrize("name", ["log.zip", "log.csv.gz", "log.csv.xz"])
def test_a_file_that_unpacks_too_far_or_is_cut_short_is_refused(tmp_path, monkeypatch, name):
    path, text = tmp_path / name, CLEAN + CLEAN.splitlines(keepends=True)[1] * 20_000
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", text)
    for suffix, codec in (("gz", gzip), ("xz", lzma)):
        (tmp_path / f"log.csv.{suffix}").write_bytes(codec.compress(text.encode()))
    assert_is_clean(read_log(path))
    for limit, message in (("FREE_EXPANSION_BYTES", "200 times"), ("MAX_UNPACKED_BYTES", "GiB")):
        monkeypatch.setattr(files, limit, 100_000)
        with pytest.raises(RecgymError, match=message):
            read_log(path)
    monkeypatch.undo()
    path.write_bytes(path.read_bytes()[:-60])
    with pytest.raises(RecgymError, match="cannot be"):
        read_log(path)


def test_batches_report_progress_and_count_rows_from_the_top(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 2)
    stages = []
    assert_is_clean(read_text(tmp_path, CLEAN, on_stage=stages.append))
    assert {"Reading the log: 3 rows", "Reading the log: 5 rows", "Sorting the log"} < set(stages)
    with pytest.raises(RecgymError, match="'x' in data row 5"):
        read_text(tmp_path, CLEAN.replace("21:05:00,0", "21:05:00,x"))
    monkeypatch.setattr(tables, "MAX_ROWS", 4)
    with pytest.raises(RecgymError, match="limit of 4 rows"):
        read_text(tmp_path, CLEAN)


def test_a_description_names_columns_articles_and_format(tmp_path):
    rows = table().rename(columns={"user_id": "uid", "item_id": "story"})
    rows["time"] = pd.to_datetime(rows["time"]).dt.strftime("%d/%m/%Y %H:%M:%S")
    rows.drop(columns=["topic", "title"]).to_csv(tmp_path / "shown.csv", index=False)
    rows[["story", "topic", "title"]].to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    (tmp_path / "log.yaml").write_text(
        "path: shown.csv\narticles: a.csv\ncolumns: {user_id: uid, item_id: story}\n"
        "time_format: '%d/%m/%Y %H:%M:%S'\nencoding: cp1252\n"
    )
    assert_is_clean(read_log(tmp_path / "log.yaml"))


def test_an_open_quote_far_into_the_file_swallows_no_rows(tmp_path):
    rows = "1,1,2026-01-01,a\n" * 30_000
    with pytest.raises(RecgymError, match="quote"):
        read_text(tmp_path, f'user_id,item_id,time,title\n{rows}1,2,2026-01-02,"b\n{rows}')


def test_a_quote_far_into_the_file_is_honoured(tmp_path):
    text = "user_id,item_id,time,title\n" + "1,1,2026-01-01,a\n" * 30_000 + '1,2,2026-01-02,"b,\nc"'
    assert read_text(tmp_path, text).articles["title"].tolist() == ["a", "b,\nc"]


def test_quotes_in_tab_separated_text_swallow_no_rows(tmp_path):
    titles = ['"Open', "plain", 'a screen of 27"', '"No" he said', '"Quoted ""twice"""']
    rows = "".join(f"1\t{item}\t2026-01-01\t{title}\n" for item, title in enumerate(titles))
    log = read_text(tmp_path, "user_id\titem_id\ttime\ttitle\n" + rows)
    assert log.articles["title"].tolist() == [*titles[:4], 'Quoted "twice"']


def test_a_placeholder_among_numeric_ids_is_a_missing_id(tmp_path):
    log = read_text(tmp_path, CLEAN.replace("3,101", "3,NA").replace("2,102", "2,null"))
    assert log.dropped == {"rows without user_id": 3}


@pytest.mark.parametrize("time_format", ["%Y-%m-%d %H:%M:%S %Z", "%Y-%m-%d %H:%M:%S UTC", None])
def test_times_that_end_in_utc(tmp_path, time_format):
    text = with_times(lambda times: times.astype("str") + " UTC")
    assert_is_clean(read_text(tmp_path, text, time_format=time_format))


def test_compact_dates_are_not_epoch_times():
    log = read_log(table().assign(published=1995, time=2026010508), time_format="%Y%m%d%H")
    assert log.articles["published"][0] == pd.Timestamp("1995")
    with pytest.raises(RecgymError, match="time_format"):
        read_log(table().assign(time=2026010508))


def test_an_attribute_that_arrives_after_the_first_showing_is_not_used():
    log = read_log(table().assign(topic=[None, "news", "sport", "money", "money"]))
    assert log.articles["topic"].fillna("").tolist() == ["", "news", "money"]


def test_lists_are_refused_in_the_schema_and_ignored_elsewhere():
    for name in ("item_id", "clicked", "topic"):
        with pytest.raises(RecgymError, match=f"'{name}' holds .* not a list"):
            read_log(table().assign(**{name: [[1, 0]] * 5}))
    assert_is_clean(read_log(table().assign(extra=["a", {}, [1], None, "b"])))


def test_binary_ids_and_an_article_table_with_its_own_id_column():
    rows = table().drop(columns="topic").rename(columns={"item_id": "aid"})
    rows["user_id"] = [b"\xff\x01"] * 5
    log = read_log(rows, columns={"item_id": "aid"}, articles=table()[["item_id", "topic"]])
    assert set(log.impressions["user_id"]) == {"ff01"}
    assert log.articles["topic"].tolist() == ["sport", "news", "money"]


def test_ids_keep_their_spelling(tmp_path):
    ids = ["007", "7", "NA", "ann", "-3", "18446744073709551615"]
    text = "user_id,item_id,time\n" + "".join(f"{name},1,2026-01-01\n" for name in ids)
    assert sorted(read_text(tmp_path, text).impressions["user_id"]) == sorted(ids)


def test_rows_at_one_time_are_one_request():
    log = read_log(table().drop(columns="request_id"))
    assert log.impressions["request_id"].tolist() == [0, 0, 1, 1, 2]


def test_dropped_rows_are_counted_and_the_callers_table_is_untouched():
    rows = pd.concat([table(), table()[1:2].assign(clicked=1), table()[:1].assign(user_id=np.nan)])
    before = rows.copy()
    log = read_log(rows)
    assert log.dropped == {"rows without user_id": 1, "repeats within a request": 1}
    assert log.impressions["clicked"].tolist() == [1, 1, 0, 1, 0]
    pd.testing.assert_frame_equal(rows, before)


def test_before_is_strict_and_knows_the_time_zone():
    log = read_log(table(), timezone="Europe/Copenhagen")
    assert len(log.before("2026-03-04 09:30:10").impressions) == 2
    assert len(log.before("2026-03-04T08:30:11Z").impressions) == 4
    with pytest.raises(RecgymError, match="empty before"):
        log.before("2026-01-01")
    with pytest.raises(RecgymError, match="not a time"):
        log.before("03/04/2026")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "empty"),
        (CLEAN.splitlines()[0], {}, "empty"),
        (CLEAN.replace("user_id", "userid"), {}, "no column 'user_id'. Did you mean 'userid'"),
        (CLEAN, {"columns": {"clicked": "hit"}}, "no column 'hit'"),
        (CLEAN, {"columns": {"topic": "desk"}}, "no column 'desk'"),
        (CLEAN, {"columns": {"usr_id": "uid"}}, "Did you mean 'user_id'"),
        (CLEAN, {"timezone": "Mars"}, "not a time zone"),
        (CLEAN, {"encoding": "cp1252"}, "--encoding"),
        (CLEAN.replace("title", "topic"), {}, "more than one column"),
        (CLEAN.replace("Rain", "Rain, again"), {}, "row 2 has more cells"),
        (CLEAN.replace(":00,0,2", ":00,maybe,2"), {}, "'clicked' holds 'maybe' in data row 2"),
        (CLEAN.replace(":00,0,2", ":00,0,1.5"), {}, "'position' holds '1.5'"),
        (CLEAN.replace("2026-03-04", "03/04/2026"), {}, "time_format"),
        (with_times(lambda times: 46085.5), {}, "spreadsheet's day number"),
        (with_times(lambda times: times.dt.strftime("%Y%m%d%H%M%S") + "x"), {}, "time_format"),
        (CLEAN.replace("5002", "5.00E+17"), {}, "spreadsheet rounded"),
        (CLEAN.replace("2,102", "1,102"), {}, "no other reader"),
        (CLEAN.replace("3,101", "1,101"), {}, "over 30 minutes apart"),
        (CLEAN, {"time_format": "%Y-%m-%d %H:%m"}, "cannot be read as time_format"),
        (with_times(lambda times: "03/04/2026 10:00"), {}, "--time-format"),
        (CLEAN.replace("clicked", "Is click"), {}, "--column clicked=is_click"),
        (CLEAN.replace(":00,0,2", ":00,,2"), {}, "'clicked' is empty in 1 of 5 rows"),
        (CLEAN.replace(":00,0,2", ":00,0,"), {}, "'position' is empty in 1 of 5 rows"),
        (table().assign(read_time="1,234").to_csv(), {}, "no thousands separator"),
        (CLEAN.replace("5002", '"[1, 2]"'), {}, "not a list"),
        (CLEAN.replace("Rain", '"Rain').replace('again"', "again"), {}, "quote"),
        (CLEAN.replace("2026-03-15 21:05:00", "now"), {}, "'time' holds 'now'"),
        (CLEAN, {"time_format": "%s"}, "cannot be read as time_format"),
        (table().eval("topic = topic.where(clicked == 1)").to_csv(), {}, "give the clicks away"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, text, options, message):
    encoding = options.pop("encoding", "utf-8")
    with pytest.raises(RecgymError, match=message):
        read_text(tmp_path, text, encoding, **options)
