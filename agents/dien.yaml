type: ranking
ranker: dien
