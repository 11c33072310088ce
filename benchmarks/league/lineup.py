"""The league's sites, and who challenges each. A site is named `generator-incumbent`."""

from pathlib import Path

GENERATORS = ("demo", "cascade", "latent")
INCUMBENTS = ("near-random", "trending", "learned", "informed")
PAIR_INCUMBENTS = ("pair-weak", "pair-strong")
"""Informed too, on a site where each reader has a lasting feeling of their own for each article."""
SITES = (
    *(f"{generator}-{incumbent}" for generator in GENERATORS for incumbent in INCUMBENTS),
    *(f"{generator}-{incumbent}" for generator in GENERATORS[1:] for incumbent in PAIR_INCUMBENTS),
)
VARIANTS = ("plain", "random", "split")
LEARNERS = ("lr",)
ITSELF = {"near-random": "near-random", "trending": "trending", "learned": "lr"}
"""The challenger that is the incumbent over again."""
SPLIT_ARMS = ("fresh-unseen", "blend")

# Most rankers beat a weak incumbent and lose to a strong one, so each meets those near its level.
_WEAK = "near-random random other-topics most-shown least-shown fresh favourite-topics trending"
_STRONG = "random trending trending-unseen lift-unseen blend personal"
_CHALLENGERS = {
    "near-random": f"{_WEAK} leans-stale stale repeats unseen fresh-unseen blend",
    "trending": f"{_WEAK} trending-6h trending-15min trending-noisy fresh-unseen lift blend",
    "learned": f"{_STRONG} fresh-unseen lift blend-noisy",
    "informed": f"{_STRONG} fresh-unseen lift blend-noisy",
    "pair-weak": _STRONG,
    "pair-strong": _STRONG,
}


def parts_of(site):
    """Its generator and its incumbent."""
    return site.split("-", 1)


def select_sites(words):
    """The sites that have one of `words` as their name, generator or incumbent; or else all."""
    return [site for site in SITES if not words or {site, *parts_of(site)} & set(words)]


def challengers_of(site, learners=True):
    return [*_CHALLENGERS[parts_of(site)[1]].split(), *(LEARNERS if learners else ())]


def recipe_of(challenger):
    """As a scenario names it."""
    if challenger in LEARNERS:
        return challenger
    formulas = Path(__file__).absolute().with_name("formulas.py")
    return {"name": challenger, "type": f"{formulas}:Formula", "formula": challenger}


def folder_of(cache, site, seed):
    return Path(cache, f"seed-{seed}", site)


def truth_variant(site, variant):
    """The variant whose truth holds for this one.

    A little random traffic finds `trending` new articles, and so adds 2% to 4% to its clicks. The
    other incumbents are not locked into their own counters, and keep the plain truth.
    """
    return "plain" if variant == "random" and parts_of(site)[1] != "trending" else variant


def add_site_arguments(parser):
    words = (*SITES, *GENERATORS, *INCUMBENTS, *PAIR_INCUMBENTS)
    parser.add_argument("cache", type=Path, help="the folder of logs, truths and results")
    parser.add_argument("--sites", nargs="+", choices=words, metavar="SITE|GENERATOR|INCUMBENT")
    parser.add_argument(
        "--site-seeds", nargs="+", type=int, default=[100], help="tune on 100; report on 0 and 1"
    )
