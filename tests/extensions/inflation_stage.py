"""A stage outside the package, which doubles the standard errors of an earlier stage."""

from pcareg_accessor.engine.program import Stage


def get_workspace_size(workload, sizes):
    return 0


def estimate_cost(workload):
    return workload.regressor_count


def run_stage(context, workspace):
    for t in range(context.window.q):
        for j in range(context.window.k + 1):
            context.outputs[t, context.window.output_layout.standard_errors + j] *= 2.0


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
