type: ranking
ranker: hrm
