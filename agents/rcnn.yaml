type: ranking
ranker: rcnn
