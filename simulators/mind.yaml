about: >-
  MIND, the Microsoft News Dataset (Wu et al. 2020), is at msnews.github.io.
  Give the folder with behaviors.tsv.
fit_from: null
# Every request has a click, in shuffled order, so these two cannot be fitted.
assume: {click_share: 0.3, position_decay: 0.5}
