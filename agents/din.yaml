type: ranking
ranker: din
