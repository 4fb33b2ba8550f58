# Python. Land on the moon; 4 actions.
id: LunarLander-v3
extra: box2d
