about: >-
  The click log of Globo.com (Moreira et al. 2019) is on Kaggle, as News Portal User Interactions.
  Give clicks.zip or its folder.
fit_from: null
# The first week, from Sunday midnight in Brazil.
until: "2017-10-08 03:00"
assume: {exposure_exponent: 0.5}
