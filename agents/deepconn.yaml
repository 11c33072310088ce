type: collaborative
ranker: deepconn
