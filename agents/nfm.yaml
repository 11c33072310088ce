type: ranking
ranker: nfm
