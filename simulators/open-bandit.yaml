about: >-
  The Open Bandit Dataset (Saito et al. 2020) is at research.zozo.com/data.html.
  Give one campaign's folder.
fit_from: null
# It has no reader ids, so nobody can be seen to tire of an item.
assume: {times_seen: -0.3, seen_this_visit: -0.2, already_read: -1.0}
