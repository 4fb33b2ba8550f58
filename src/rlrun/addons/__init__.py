"""Parts that rewrite what a learner reads."""
