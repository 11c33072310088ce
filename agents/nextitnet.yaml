type: ranking
ranker: nextitnet
