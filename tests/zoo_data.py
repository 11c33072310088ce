"""Made-up data, each with the structure that some of the zoo's models are meant to find."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-01-05")
TOPICS = 6


def _table(users, items, **more):
    times = START + pd.to_timedelta(np.arange(len(users)), "min")
    return pd.DataFrame({"user_id": users, "item_id": items, "time": times, **more})


def tastes(users=120, items=60, length=7, seed=0):
    """User u takes items of topic u % 6. They rate even items high, and write what they took."""
    rng = np.random.default_rng(seed)
    own = rng.random((users, items // TOPICS)).argsort(1)[:, :length].T  # users take turns
    user = np.tile(np.arange(users), length)
    item = own.ravel() * TOPICS + user % TOPICS
    is_good = item // TOPICS % 2 == 0
    return _table(
        user,
        item,
        topic=[f"topic{number % TOPICS}" for number in item],
        rating=np.where(is_good, 4, 1) + rng.integers(2, size=len(item)),
        review=[
            f"this was {'great' if good else 'poor'}, about subject{number % TOPICS}"
            for good, number in zip(is_good, item, strict=True)
        ],
    )


def chains(users=150, items=40, length=8, basket=1):
    """Everyone takes consecutive items, from a random first one, `basket` at a time."""
    first = np.random.default_rng(0).integers(items // basket, size=users) * basket
    user, place = np.divmod(np.arange(users * length), length)
    item = (first[user] + place) % items
    times = START + pd.to_timedelta(place // basket, "h")
    return pd.DataFrame({"user_id": user, "item_id": item, "time": times, "topic": item % 3})


def fashions(users=200, items=60, length=8):
    """The items in fashion change with time, for everyone."""
    rng, events = np.random.default_rng(0), users * length
    user = np.argsort(np.repeat(rng.random(users), length) + 0.3 * rng.random(events)) // length
    return _table(user, np.arange(events) * (items - 12) // events + rng.integers(12, size=events))


def tagged_texts(posts=400):
    """One word among the noise gives away each of a post's two tags."""
    rng, rows = np.random.default_rng(0), []
    for _ in range(posts):
        tags = rng.choice(20, 2, replace=False)
        words = [*(f"noise{word}" for word in rng.integers(40, size=6)), *(f"cue{t}" for t in tags)]
        rows.append((" ".join(rng.permutation(words)), "|".join(f"tag{tag}" for tag in tags)))
    return pd.DataFrame(rows, columns=["text", "tags"])


def tagged_images(posts=300):
    """A patch of one of six colours, anywhere. Odd and even users have other names for them."""
    rng, rows = np.random.default_rng(0), []
    for user, colour in zip(rng.integers(8, size=posts), rng.integers(1, 7, posts), strict=True):
        image, (top, left) = (
            rng.integers(60, size=(32, 32, 3), dtype=np.uint8),
            rng.integers(20, size=2),
        )
        image[top : top + 12, left : left + 12] = [255 * (colour >> bit & 1) for bit in range(3)]
        rows.append((user, image, f"colour{colour}-{user % 2}"))
    return pd.DataFrame(rows, columns=["user_id", "image", "tags"])


def xor_lines(count=600):
    """libFM text whose label is the XOR of its first two fields. The third is noise."""
    first, second, third = np.random.default_rng(0).integers([2, 2, 5], size=(count, 3)).T
    return "".join(
        f"{1 if a != b else -1} {a}:1 {2 + b}:1 {4 + c}:1\n"
        for a, b, c in zip(first, second, third, strict=True)
    )
