type: collaborative
ranker: cdae
