"""`recgym zoo`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table
from typer import Argument, Option

import recgym
from recgym.cli.logs import Articles, Columns, Encoding, TimeFormat, Timezone
from recgym.cli.terminal import Seed, console, split_pairs
from recgym.errors import RecgymError

app = typer.Typer(help="Try recommender models offline.", no_args_is_help=True)
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="Such as cpu or cuda.")]


@app.command("list")
def list_models(as_json: AsJson = False) -> None:
    """Show every model, and what it can be used for."""
    rows: list[dict[str, Any]] = [
        {"name": entry.name, "family": entry.family, "paper": entry.paper, "uses": entry.uses}
        for entry in recgym.zoo.MODELS.values()
    ]
    if as_json:
        print(json.dumps(rows))
        return
    table = Table("model", "family", "uses", box=None)
    for row in rows:
        table.add_row(row["name"], row["family"], ", ".join(row["uses"]))
    console.print(table)


@app.command()
def evaluate(
    models: Annotated[list[str], Argument(metavar="MODEL...", help="One or more names.")],
    data: Annotated[
        Path, Argument(help="A log, libFM files, or a table of ratings, reviews or tagged posts.")
    ],
    as_json: AsJson = False,
    metrics: Annotated[
        list[str] | None,
        Option("--metric", help="auc, logloss, rmse, hit@K, recall@K, ndcg@K or mrr. Repeatable."),
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Such as embedding_size=32. Repeatable."),
    ] = None,
    split: Annotated[str | None, Option(help="When an impression log's test begins.")] = None,
    folds: Annotated[int | None, Option(help="Cross-validate the RMSE of ratings.")] = None,
    max_users: Annotated[int | None, Option(help="Test on a sample of the users.")] = None,
    triples: Annotated[Path | None, Option(help="A table of head, relation and tail.")] = None,
    auxiliary: Annotated[Path | None, Option(help="The same users in a second domain.")] = None,
    seed: Seed = 0,
    seeds: Annotated[int, Option(help="Average over this many.")] = 1,
    device: Device = "cpu",
    threads: Annotated[int, Option(help="With more than one, results depend on how many.")] = 1,
    out: Annotated[Path | None, Option(help="A folder to save the model in.")] = None,
    columns: Columns = None,
    articles: Articles = None,
    timezone: Timezone = None,
    time_format: TimeFormat = None,
    encoding: Encoding = None,
) -> None:
    """Train models, and score them on held-out data."""
    names = [recgym.zoo.find(name).name for text in models for name in text.split(",") if name]
    own = {name: _value(text) for name, text in split_pairs(settings, "--set").items()}
    scores = recgym.zoo.compare(
        dict.fromkeys(names, own),
        data,
        triples=triples,
        auxiliary=auxiliary,
        columns=split_pairs(columns, "--column") or None,
        articles=articles,
        timezone=timezone,
        time_format=time_format,
        encoding=encoding,
        metrics=metrics,
        split=split,
        folds=folds,
        max_users=max_users,
        seed=seed,
        seeds=seeds,
        device=device,
        threads=threads,
        out=out,
    )
    if as_json:
        rows = {name: row.dropna().to_dict() for name, row in scores.iterrows()}
        print(json.dumps(rows if len(rows) > 1 else rows[names[0]]))
        return
    table = Table("model", *scores.columns, box=None)
    for name, row in scores.iterrows():
        table.add_row(name, *row.map("{:.4f}".format, na_action="ignore").fillna(""))
    console.print(table)


@app.command()
def recommend(
    folder: Annotated[Path, Argument(help="Where `evaluate --out` saved a model.")],
    user: Annotated[str | None, Argument(help="A user's id.")] = None,
    k: Annotated[int, Option("-k", help="How many.")] = 10,
    text: Annotated[str | None, Option(help="A text to find tags for.")] = None,
    image: Annotated[Path | None, Option(help="An image to find tags for.")] = None,
    as_json: AsJson = False,
    device: Device = "cpu",
) -> None:
    """Show a saved model's best items for a user, or its best tags for a post."""
    post = {name: value for name, value in (("text", text), ("image", image)) if value is not None}
    if user is None and not post:
        raise RecgymError("Give a user's id, or for a tag model --text or --image.")
    best = recgym.zoo.load(folder, device).recommend(user, k, **post)
    if as_json:
        print(best.to_json(orient="records"))
        return
    table = Table("item_id", "score", box=None)
    for item, score in best.itertuples(index=False):
        table.add_row(item, f"{score:.4f}")
    console.print(table)


def _value(text: str) -> Any:
    """As YAML, so that `[64, 32]` is a list and `{sport: [news]}` a mapping."""
    import yaml

    try:
        return yaml.safe_load(text) if text.startswith(("[", "{")) else text
    except yaml.YAMLError:
        raise RecgymError(f"--set: '{text}' is not a list or mapping such as [64, 32].") from None
