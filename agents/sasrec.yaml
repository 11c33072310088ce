type: ranking
ranker: sasrec
