type: collaborative
ranker: neumf
