type: ranking
ranker: ipnn
