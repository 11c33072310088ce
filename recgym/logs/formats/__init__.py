"""One reader for each format.

A public log's module has `find(path)`, which lists its files there, and `read(files, builder)`.
"""

from recgym.logs.formats import ebnerd, globo, mind, movielens, open_bandit

PUBLIC_FORMATS = (ebnerd, mind, globo, movielens, open_bandit)
