type: ranking
ranker: fm
