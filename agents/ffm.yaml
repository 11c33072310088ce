type: ranking
ranker: ffm
