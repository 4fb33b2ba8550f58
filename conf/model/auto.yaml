# Chosen by the observation: convolutions for each image in it, then an MLP over all parts.
_target_: rlrun.networks.network.Network
