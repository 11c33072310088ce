type: ranking
ranker: rrn
