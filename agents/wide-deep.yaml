type: ranking
ranker: wide-deep
