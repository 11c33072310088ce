type: collaborative
ranker: usercf
