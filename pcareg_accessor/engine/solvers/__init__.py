"""The estimators' mathematics. A solver is any importable module with these three functions:

``solve(window, options, outputs, active, workspace)``
    Compiled. It reads a `moments.correlation.WindowCorrelation`. In each target's row of
    ``outputs`` it writes ``STATUS``, ``MODEL_DF`` and the slopes in correlation units, at least in
    the ``active`` lanes. It may read ``HYPERPARAMETER``, such as the maximum component count, and
    write back the value that it used. If ``options.with_components``, it describes its components.
``get_workspace_size(k, q, options)``
    The number of vectors that ``solve`` allocates, for k regressors and q targets.
``estimate_cost(k, q, options)``
    The approximate operation count of ``solve``.

If ``options.with_identification``, it may clear ``IDENTIFIED``, which makes the jackknife's errors
infinite. It may also define the functions in `inference.jackknife.SOLVER_HOOKS`.
"""
