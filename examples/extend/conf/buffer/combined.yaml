# Uniform replay with the newest step in every batch.
defaults: [uniform, _self_]
_target_: combined.Combined
