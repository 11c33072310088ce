type: collaborative
ranker: mf
