about: >-
  EB-NeRD, the Ekstra Bladet News Recommendation Dataset (Kruse et al. 2024), is at recsys.eb.dk.
  Give the folder with train and validation.
fit_from: null
# Its training week. The reading histories end here too, so to validate visits, fit until 05-22.
until: "2023-05-25 07:00"
