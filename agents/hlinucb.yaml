# LinUCB with parameters per reader, and hidden features per article.
type: hlinucb
