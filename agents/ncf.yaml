type: collaborative
ranker: ncf
