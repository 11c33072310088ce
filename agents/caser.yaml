type: ranking
ranker: caser
