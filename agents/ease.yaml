type: collaborative
ranker: ease
