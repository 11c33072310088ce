type: ranking
ranker: context-rnn
