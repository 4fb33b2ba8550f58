# PPO for each agent of a team, on its own reward.
_target_: rlrun.learners.mappo.TeamPPOLearner
lr_decay_steps: ${train.steps}
