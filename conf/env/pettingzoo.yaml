# Python. A PettingZoo env, parallel or turn-based: env.id=module:ClassName, or a function that makes one.
id: null
extra: pettingzoo
