# An MLP over the flattened observation.
defaults: [auto, _self_]
images: flatten
