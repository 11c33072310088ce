type: collaborative
ranker: rule-mlp
