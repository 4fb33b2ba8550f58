# Convolutions over images in either channel order, then an MLP.
_target_: rlrun.networks.network.Network
images: convolve
