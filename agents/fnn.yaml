type: ranking
ranker: fnn
