# An MLP over the flattened observation.
defaults: [auto, _self_]
_target_: rlrun.networks.network.Network
images: flatten
