"""The steps that the main kernel runs in each window. Those in `inference` are stages too.

A stage is a module with these functions:

``run_stage(context, workspace)``
    Compiled. It reads a `context.WindowContext` and writes fields of ``context.outputs``. Its
    workspace is its own, and persists from one step to the next.
``get_workspace_size(workload, plan)``
    The number of vectors that it allocates.
``estimate_cost(workload)``
    Its approximate operation count in one window.
``prepare_indices(data, bounds, options)``, optional
    An array (index, panel, target, window or row) of at most ``INDEX_COUNT`` indices, which the
    stage receives as ``context.stage_indices``.
``SOURCE_COUNT``, ``SOLVER_HOOKS``, optional
    The number of row sources that it slides, and the optional solver functions that it calls.
"""
