# Hindsight replay, for an env with goals and compute_reward.
defaults: [prioritized, _self_]
_target_: rlrun.buffers.hindsight.HindsightReplay
