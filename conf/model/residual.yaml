# An MLP of residual blocks with layer norm, in the manner of SimBa, after convolutions for any images.
defaults: [auto, _self_]
_target_: rlrun.networks.network.Network
residual: true
