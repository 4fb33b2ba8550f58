"""The envs that ship, and adapters for suites of JAX envs."""
