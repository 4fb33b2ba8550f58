# Python. A simulation whose run(agent, rng) calls the agent: env.id=module:ClassName.
id: null
