type: ranking
ranker: lr
