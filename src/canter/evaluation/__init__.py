"""Playing a policy outside training: to score it, to record it or to check an environment."""
