type: ranking
ranker: dcn
