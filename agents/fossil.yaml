type: ranking
ranker: fossil
