"""JAX's CPU under the platform name `standin`. Like a TPU, it serves one process at a time."""

import os

from filelock import FileLock
from jax._src.xla_bridge import make_cpu_client
from jax.extend.backend import register_backend_factory

lock = FileLock(os.environ["STAND_IN_LOCK"], timeout=0)


def open_device():
    lock.acquire()
    return make_cpu_client()


def initialize():
    register_backend_factory("standin", open_device, priority=500, fail_quietly=False)
