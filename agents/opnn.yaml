type: ranking
ranker: opnn
