type: collaborative
ranker: itemcf
