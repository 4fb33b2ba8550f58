# An MLP over the flattened observation.
_target_: rlrun.networks.network.Network
images: flatten
