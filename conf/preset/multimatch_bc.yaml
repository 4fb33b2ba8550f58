# @package _global_
# Its episodes are short, and each of 11 choices has to be seen often.
expert:
  episodes: 200
train:
  steps: 3000
