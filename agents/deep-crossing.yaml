type: ranking
ranker: deep-crossing
