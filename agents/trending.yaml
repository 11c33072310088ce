# The most clicked in the last hour.
type: trending
