# PPO with a penalty on the KL divergence.
defaults: [ppo, _self_]
_target_: kl_penalty.KLPenalty
