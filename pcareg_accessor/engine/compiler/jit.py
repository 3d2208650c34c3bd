"""Decorators and functions that compile kernels."""

import contextlib
import functools
import gc
import inspect
from collections.abc import Callable, Iterator
from typing import cast

import numba
from numba.core.compiler import CompileResult
from numba.extending import register_jitable

from ...validation import require_attributes
from ..spec import KernelVariant
from ..threads import run_tasks
from .cache import KernelCache
from .notice import CompileNotice
from .pipeline import CalleeCompiler, EntryCompiler
from .signatures import resolve_signature

# Of fastmath's flags only fused multiply-add is safe: the others remove tests for NaN. Kernels
# allocate nothing, so reference counting is off.
_OPTIONS = frozendict(fastmath={"contract"}, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_SCALAR_VARIANT = KernelVariant(1)
_notice = CompileNotice()


def kernel[F: Callable[..., object]](function: F) -> F:
    """Make a function callable from compiled code."""
    return register_jitable(**_OPTIONS, pipeline_class=CalleeCompiler)(function)


def inlined[F: Callable[..., object]](function: F) -> F:
    """Make a `kernel` that is inlined into its callers."""
    return register_jitable(**_OPTIONS, pipeline_class=CalleeCompiler, forceinline=True)(function)


def reassociated[F: Callable[..., object]](function: F) -> F:
    """Make a `kernel` whose sums may be reordered, so that they vectorise along matrix rows."""
    options = _OPTIONS | {"fastmath": {"contract", "reassoc"}}
    return register_jitable(**options, pipeline_class=CalleeCompiler)(function)


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Scanning numba's many live objects would be a tenth of the compile time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compile_function(
    function: Callable[..., object], signature: tuple[object, ...], **options: bool
) -> CompileResult:
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "pcareg_accessor's kernels use SIMD types that exist only in compiled code, so they "
            "cannot run with NUMBA_DISABLE_JIT=1. Unset that environment variable."
        )
    dispatcher = numba.njit(**_OPTIONS, **options, pipeline_class=EntryCompiler)(function)
    require_attributes(dispatcher, "_cache")
    with contextlib.suppress(RuntimeError, OSError):  # no cache directory is writable
        dispatcher._cache = KernelCache(function)
    # On a thread, because Ctrl-C would wait for LLVM and then be lost in one of its callbacks.
    with _notice.time_compilation(), _pause_garbage_collection():
        run_tasks(dispatcher.compile, [signature], daemon=False, on_timeout=_notice.show_if_due)
    return dispatcher.overloads[signature]


@functools.cache
def compile_entry_point(
    function: Callable[..., object], variant: KernelVariant = _SCALAR_VARIANT
) -> Callable[..., object]:
    """Compile a function for Python to call, with the types of its annotations.

    Calls skip numba's dispatch, so arrays must have exactly the declared dtypes.
    """
    return _compile_function(function, resolve_signature(function, variant), nogil=True).entry_point


def entry_point[F: Callable[..., object]](function: F) -> F:
    """Apply `compile_entry_point` on the first call."""
    return cast(F, lambda *arguments: compile_entry_point(function)(*arguments))


@functools.cache
def compile_to_address(
    function: Callable[..., object], prototype: Callable[..., object], variant: KernelVariant
) -> int:
    """Compile a function for kernels to call through `prototype`, and return its address."""
    signature = resolve_signature(inspect.unwrap(prototype), variant)[1:]
    compiled = _compile_function(function, signature, no_cpython_wrapper=True)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
