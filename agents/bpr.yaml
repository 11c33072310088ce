type: collaborative
ranker: bpr
