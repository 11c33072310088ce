type: collaborative
ranker: cmn
