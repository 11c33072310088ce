# The world's clone of the policy that produced its log.
type: logged
