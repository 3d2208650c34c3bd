"""A solver outside the package: each slope is that of a regression on its regressor alone."""

from pcareg_accessor.engine.outputs import MODEL_DF, SLOPES, STATUS
from pcareg_accessor.engine.program import Solver
from pcareg_accessor.engine.spec import OK


def get_workspace_size(k, q, options):
    return 0


def estimate_cost(k, q, options):
    return k * q


def solve(window, options, outputs, active, workspace):
    if options.parameters[0] < 0:
        raise ValueError("shrinkage is negative")
    for t in range(window.q):
        outputs[t, STATUS], outputs[t, MODEL_DF] = OK, window.k
        for j in range(window.k):
            outputs[t, SLOPES + j] = options.parameters[0] * window.correlation[window.k + t, j]


SOLVER = Solver(solve, get_workspace_size, estimate_cost)
