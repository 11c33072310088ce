type: ranking
ranker: afm
