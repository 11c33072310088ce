# Q-learning with a slate's value decomposed over its articles.
type: slateq
