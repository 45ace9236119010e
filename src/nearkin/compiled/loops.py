"""Keeps LLVM from unrolling loops whose length is not known when compiling.

Ours are short, and already in vectors. LLVM would unroll them up to 64 times, and then a loop of three turns spends
most of its time finding out that it is short.
"""

from typing import Any

from llvmlite import ir
from numba.core import compiler, compiler_machinery, lowering, typed_passes


class _Lower(lowering.Lower):
    def post_lower(self) -> None:
        """LLVM reads a loop's hints from the branch that closes it, and ignores them on other branches."""
        super().post_lower()
        hint = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
        hints = ir.MDValue(self.module, [], str(len(self.module.metadata)))
        hints.operands = hints, hint
        for block in self.function.blocks:
            if isinstance(block.terminator, ir.Branch | ir.ConditionalBranch):
                block.terminator.set_metadata("llvm.loop", hints)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "nearkin_lowering", _Lower


class Pipeline(compiler.Compiler):
    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        pipeline.passes[:] = [
            (_Lowering if step is typed_passes.NativeLowering else step, name) for step, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
