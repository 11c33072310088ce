"""The public logs. Each module has `matches(path)`, and `read(path, builder)` to fill a builder."""

from recgym.logs.formats import ebnerd, globo, mind, movielens, open_bandit

FORMATS = (ebnerd, mind, globo, movielens, open_bandit)
