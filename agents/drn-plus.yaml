# A choice model, and the worth in later clicks of each article clicked or shown.
type: drn-plus
