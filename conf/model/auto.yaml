# Follows the observation: convolutions for each image in it, then an MLP over all parts.
_target_: rlrun.models.network.Network
images: auto # auto, convolve or flatten
conv: null # [[channels, kernel, stride], ...]; null: chosen by the size of the image
hidden: [256] # widths; with many action dimensions, one wide layer learns best
activation: relu # relu, tanh, elu, gelu, silu or leaky_relu
init: lecun # lecun or orthogonal
layer_norm: false
dueling: false # action values as a state value plus advantages
noisy: false # dense layers with learnt noise, for value learners
