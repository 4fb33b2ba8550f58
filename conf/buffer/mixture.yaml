# Half an expert's transitions with reward 1, half the agent's own with reward 0.
defaults: [uniform, _self_]
_target_: rlrun.buffers.expert.Mixture
