# Python. Any Gymnasium env: env.id=CartPole-v1, module:Id or module:ClassName.
id: null
