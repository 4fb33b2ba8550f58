# Implicit Q-learning: twin critics, an expectile of them, and advantage-weighted cloning.
_target_: rlrun.learners.iql.IQLLearner
