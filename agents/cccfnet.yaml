type: collaborative
ranker: cccfnet
