about: >-
  The Open Bandit Dataset (Saito et al. 2020) is at research.zozo.com/data.html.
  Give one campaign's folder.
fit_from: null
# It has no reader ids, so fatigue cannot be seen. Goods are taken to wear more slowly than news.
assume: {times_seen: -0.3}
