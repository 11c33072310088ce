type: ranking
ranker: ksr
