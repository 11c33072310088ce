type: collaborative
ranker: popularity
