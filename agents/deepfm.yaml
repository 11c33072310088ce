type: ranking
ranker: deepfm
