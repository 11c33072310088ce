type: ranking
ranker: gru4rec
