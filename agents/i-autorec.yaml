type: collaborative
ranker: i-autorec
