# Convolutions over images in either channel order, then an MLP.
defaults: [auto, _self_]
images: convolve
