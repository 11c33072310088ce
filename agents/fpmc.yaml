type: ranking
ranker: fpmc
