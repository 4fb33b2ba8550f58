# Convolutions over images in either channel order, then an MLP.
defaults: [auto, _self_]
_target_: rlrun.networks.network.Network
images: convolve
