about: >-
  MovieLens (Harper and Konstan 2015) is at grouplens.org/datasets/movielens.
  Give its folder. Each rating counts as a click.
fit_from: null
# Nobody rates a film twice.
assume: {already_read: -10}
