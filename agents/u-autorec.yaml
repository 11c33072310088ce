type: collaborative
ranker: u-autorec
