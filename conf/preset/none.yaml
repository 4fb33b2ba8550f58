# @package _global_
# No tuned values.
