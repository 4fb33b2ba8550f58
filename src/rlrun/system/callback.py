"""Calling Python from within a compiled loop on a CPU, for a few microseconds a call.

JAX's own callbacks either cost more than a dispatch (`io_callback`) or keep the program out of the
caches (`buffer_callback`). This one is a handler for XLA's foreign function interface, whose
structs are declared in `xla/ffi/api/c_api.h`, under `jax.ffi.include_dir()`.
"""

import atexit
import contextvars
import ctypes
import functools
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable
from ctypes import POINTER, c_int, c_int64, c_size_t, c_void_p
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

T = TypeVar("T")

EXCHANGE, POST = "rlrun_exchange", "rlrun_post"
API_VERSION = (0, 3)
METADATA_EXTENSION = 1
GRACE_S = 1.0
"""How long an interrupted callback gets to return."""


def exchange(handle: Array, message: Array, reply: Array) -> tuple[Array, Array]:
    """Within a program that `serve` runs: send a float32 vector, and get bytes shaped like `reply`.

    Returns whether to go on, and those bytes.
    """
    results = jax.ShapeDtypeStruct((), np.bool_), jax.ShapeDtypeStruct(reply.shape, np.uint8)
    go_on, reply = jax.ffi.ffi_call(EXCHANGE, results)(handle, message)
    return go_on, reply


def post(handle: Array, message: Array) -> Array:
    """Send a message that the caller of `serve` answers, while the program goes on.

    The next `exchange` waits for that answer. Returns 0. XLA goes by dependencies alone, so add
    that to an input of that exchange, and of the work that is to come in between.
    """
    zero: Array = jax.ffi.ffi_call(POST, jax.ShapeDtypeStruct((), np.uint32))(handle, message)
    return zero


class Host(NamedTuple):
    """The Python side of a program.

    Attributes:
        answer: Gets a message, fills the reply and says whether to go on. JAX could wait for ever
            within it, and so raises.
        note: Gets the message of an exchange that follows a `post`.
        has_spare_core: If not, a `post` is answered at once, which saves switching threads.
    """

    answer: Callable[[bytes], bool]
    note: Callable[[bytes], None] = lambda message: None
    has_spare_core: bool = False


def serve(
    program: Callable[[np.int32], T], host: Host, reply: NDArray[np.uint8]
) -> tuple[T, BaseException | None]:
    """Run `program(handle)`, and answer each of its messages.

    Args:
        program: A compiled program. It must end when it is told not to go on.
        host: Answers an exchange on XLA's thread, and with a spare core a `post` on this one.
        reply: A contiguous array.

    Returns:
        The program's results, and the error that stopped it if `answer` raised one.
    """
    handle, results = next(_handles), list[Any]()
    call = _calls[handle] = _Call(host, reply)

    def run() -> None:
        try:
            results.append(jax.block_until_ready(program(np.int32(handle))))
        except Exception as error:
            call.error = error
        finally:
            del _calls[handle]
            call.ended.set()
            call.posted.put(None)

    # Only a main thread that is not inside XLA can handle a signal.
    threading.Thread(target=run, daemon=True).start()
    try:
        with jax.no_execution(True):
            while (message := call.posted.get()) is not None:
                call.answer_here(message)
    except BaseException:
        call.abandon()
        raise
    if call.error and not results:
        raise call.error
    return results[0], call.error


@functools.cache
def register() -> bool:
    """Make the handler known to XLA, before a program is compiled. False if XLA refuses it."""
    try:
        for target, handler in _handlers.items():
            jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(handler), platform="cpu")
    except jax.errors.JaxRuntimeError:
        return False
    return True


class _Call:
    """One run of a program. To `answer`, XLA's thread is made to look like the caller's."""

    def __init__(self, host: Host, reply: NDArray[np.uint8]) -> None:
        self.answer, self.note, self.has_spare_core = host
        self.reply = reply.data.cast("B")
        self.context = contextvars.copy_context()  # NumPy's error settings, among others.
        # XLA's threads round subnormal floats to zero, which would change an env's results.
        self.our_floats, self.xla_floats = (ctypes.create_string_buffer(64) for _ in range(2))
        _libc.fegetenv(self.our_floats)
        self.error: BaseException | None = None
        self.thread: int | None = None
        """XLA's thread, while it is inside `answer`."""
        self.abandoned, self.ended = False, threading.Event()
        self.posted, self.answered = SimpleQueue[bytes | None](), SimpleQueue[bool]()
        # XLA gives each operation's arrays fixed places for a whole run.
        self.of_post: list[memoryview] = []
        self.of_exchange: list[memoryview] = []

    def post(self, frame: Any) -> None:
        message, zero = self.of_post = self.of_post or self._buffers(frame, 4)
        zero[:] = bytes(4)
        if self.has_spare_core:
            self.posted.put(message.tobytes())
        else:
            self.answered.put(self._answer_on_xlas_thread(message.tobytes()))

    def exchange(self, frame: Any) -> None:
        self.of_exchange = self.of_exchange or self._buffers(frame, 1, len(self.reply))
        message, go_on, reply = self.of_exchange
        go_on[0] = False
        if self.of_post:
            go_on[0] = not self.abandoned and self.answered.get()
            self.note(message.tobytes())
        else:
            go_on[0] = self._answer_on_xlas_thread(message.tobytes())
        reply[:] = self.reply

    def answer_here(self, message: bytes) -> None:
        try:
            self.answered.put(self.answer(message))
        except Exception as error:
            self.error = error
            self.answered.put(False)

    def _answer_on_xlas_thread(self, message: bytes) -> bool:
        _libc.fesetenv(self.our_floats)
        try:
            self.thread = threading.get_ident()
            with jax.no_execution(True):
                go_on = not self.abandoned and self.context.run(self.answer, message)
            self.thread = None
        except BaseException as error:
            self.thread, self.error, go_on = None, error, False
        _libc.fesetenv(self.xla_floats)
        return go_on

    def _buffers(self, frame: Any, *result_sizes: int) -> list[memoryview]:
        """The bytes of the message, and of each result."""
        _libc.fegetenv(self.xla_floats)
        message, results = frame.args.items[1][0], frame.rets.items[: len(result_sizes)]
        sizes = (message.dims[0] * ctypes.sizeof(ctypes.c_float), *result_sizes)
        buffers = zip((message, *(each[0] for each in results)), sizes, strict=True)
        arrays = ((ctypes.c_ubyte * size).from_address(buffer.data) for buffer, size in buffers)
        return [memoryview(array).cast("B") for array in arrays]

    def abandon(self) -> None:
        """Stop the program at once, also where `answer` hangs."""
        self.abandoned = True
        self.answered.put(False)
        if not self.ended.wait(GRACE_S / 10) and (thread := self.thread):
            interrupt = ctypes.py_object(KeyboardInterrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), interrupt)
        if not self.ended.wait(GRACE_S):
            atexit.register(self._exit_if_hanging)

    def _exit_if_hanging(self) -> None:
        if not self.ended.is_set():  # XLA would wait for its thread for ever.
            sys.stdout.flush()
            os._exit(128 + signal.SIGINT)


def _struct(**fields: Any) -> Any:
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


_HEAD = {"struct_size": c_size_t, "extension": c_void_p}
_Buffer = _struct(**_HEAD, dtype=c_int, data=c_void_p, rank=c_int64, dims=POINTER(c_int64))
_Buffers = _struct(**_HEAD, size=c_int64, types=c_void_p, items=POINTER(POINTER(_Buffer)))
_Frame = _struct(**_HEAD, api=c_void_p, ctx=c_void_p, stage=c_int, args=_Buffers, rets=_Buffers)
_Metadata = _struct(struct_size=c_size_t, version=_struct(**_HEAD, major=c_int, minor=c_int))
_Extension = _struct(struct_size=c_size_t, type=c_int, next=c_void_p, metadata=POINTER(_Metadata))

_libc = ctypes.PyDLL(None)  # Keeps the GIL, which is faster for such short calls.
_calls: dict[int, _Call] = {}
_handles = itertools.count()
_this_thread = threading.local()


def _handle(method: Callable[[_Call, Any], None], address: int) -> None:
    frame = _Frame.from_address(address)
    asked = frame.extension and _Extension.from_address(frame.extension)
    if asked and asked.type == METADATA_EXTENSION:
        version = asked.metadata[0].version
        version.major, version.minor = API_VERSION
        return
    if not _this_thread.__dict__:
        # Never released, or Python would make and drop this thread's state at every call.
        _this_thread.state = ctypes.pythonapi.PyGILState_Ensure()
    method(_calls[ctypes.c_int32.from_address(frame.args.items[0][0].data).value], frame)


_Handler = ctypes.CFUNCTYPE(c_void_p, c_void_p)  # It returns no error: a null pointer.
_handlers = {
    EXCHANGE: _Handler(functools.partial(_handle, _Call.exchange)),
    POST: _Handler(functools.partial(_handle, _Call.post)),
}
