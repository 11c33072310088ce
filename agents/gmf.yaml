type: collaborative
ranker: gmf
