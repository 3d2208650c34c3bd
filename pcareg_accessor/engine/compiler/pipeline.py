"""A numba pipeline that optimises and emits machine code once for each entry point.

numba's own pipeline optimises every function twice, emits code for it, and then does both again
inside each of its callers.
"""

import types as python_types
from collections.abc import Callable

from llvmlite import binding, ir
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing import Context
from numba.extending import intrinsic

from .simd import FloatVectorType, Intrinsic, define_intrinsic


def _define_extremum(symbol: str) -> Callable[..., object]:
    @intrinsic
    def select_extremum(typing_context: Context, a: types.Type, b: types.Type) -> Intrinsic:
        if isinstance(a, FloatVectorType) or isinstance(b, FloatVectorType):
            return None
        is_float = isinstance(a, types.Float) or isinstance(b, types.Float)
        common = types.float64 if is_float else types.int64

        def emit(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return builder.select(compare(symbol, second, first), second, first)

        return define_intrinsic(common(common, common), emit)

    return select_extremum


# numba compiles its own min and max as separate functions, once for each pair of argument types.
_INLINE_BUILTINS = frozendict(min=_define_extremum("<"), max=_define_extremum(">"))


class _CalleeLibrary(JITCodeLibrary):
    """Holds unoptimised IR for linking, and has no machine code."""

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _EntryLibrary(JITCodeLibrary):
    uses_simd_types = False

    _optimize_functions = _CalleeLibrary._optimize_functions

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        # Loops over SIMD vectors gain nothing from LLVM's vectorisers or from partial unrolling.
        tuning = binding.create_pipeline_tuning_options(
            speed_level=2 if self.uses_simd_types else 3
        )
        tuning.loop_vectorization = tuning.loop_interleaving = not self.uses_simd_types
        tuning.loop_unrolling, tuning.slp_vectorization = not self.uses_simd_types, False
        builder = binding.create_pass_builder(self.codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class EntryCompiler(Compiler):
    def compile_extra(self, function: python_types.FunctionType) -> object:
        namespace = function.__globals__ | dict(_INLINE_BUILTINS)
        copy = python_types.FunctionType(function.__code__, namespace, closure=function.__closure__)
        self.state.library = self._create_library(function.__qualname__)
        return super().compile_extra(copy)

    def _create_library(self, name: str) -> JITCodeLibrary:
        library = _EntryLibrary(self.state.targetctx.codegen(), name)
        variants = [
            argument.variant for argument in self.state.args if hasattr(argument, "variant")
        ]
        library.uses_simd_types = any(variant.width > 1 for variant in variants)
        library.enable_object_caching()
        return library


class CalleeCompiler(EntryCompiler):
    def _create_library(self, name: str) -> JITCodeLibrary:
        # numba only uses a callee's executable as a key, so any unique builtin can replace it.
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=lambda *_: [].copy)
        return _CalleeLibrary(self.state.targetctx.codegen(), name)
