type: ranking
ranker: dream
