# Chosen by the observation: convolutions for each image in it, then an MLP over all parts.
_target_: rlrun.networks.network.Network
images: auto # auto: convolve any images; convolve: require one; flatten: treat as vectors
conv: null # [[channels, kernel, stride], ...]; null: DQN's three layers, or one for images under 36 pixels
hidden: [256] # widths; with many action dimensions, one wide layer learns best
activation: relu # after each layer
init: lecun # the weight initialisation
layer_norm: false # before each activation
batch_norm: false # batch renormalisation of the MLP's input and after each of its layers
residual: false # each of hidden is a residual block with layer norm, four times as wide inside
dueling: false # action values as a state value plus advantages
dueling_streams: true # with dueling, the value and the advantages each have their own last hidden layer
noisy: false # dense layers with learnt noise, for value learners with a replay
memory: none # a recurrent cell between the convolutions and the MLP
memory_size: 64 # the cell's width
previous_action: true # the cell also reads the previous action
previous_reward: false # the cell also reads the previous reward, which a loaded agent must then be told
share: true # agents of a team with equal spaces share a network, which is told who acts
