# Python. Atari Q*bert.
defaults: [atari, _self_]
id: ALE/Qbert-v5
