type: collaborative
ranker: bivae
