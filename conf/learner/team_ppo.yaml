# PPO for each agent of a team, on its own reward.
defaults: [ppo, _self_]
_target_: rlrun.learners.mappo.TeamPPOLearner
