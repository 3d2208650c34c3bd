"""The components of TLS: the principal axes of a target and the regressors, in noise units."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.signatures import Reference
from ..compiler.simd import maximum, minimum, sqrt, where
from ..context import WindowContext
from ..linalg import eigen
from ..moments.correlation import NORM
from ..moments.state import VARIANCE_DIVISOR
from ..outputs import EIGENVALUE, STATUS, X_EXPLAINED, X_LOADINGS, X_ROTATIONS
from ..program import Stage, Workload
from ..spec import LAST_SOLVED, BufferSizes
from .components import get_section, get_vector, initialise_components

# This replaces a noise scale of 0 to avoid dividing by it, and is too small to change any digit.
_EXACT_SCALE = 1e-30


def get_workspace_size(workload: Workload, sizes: BufferSizes) -> int:
    n = workload.regressor_count + 1
    return n + n * n + eigen.get_workspace_size(n)


def estimate_cost(workload: Workload) -> float:
    return 20 * workload.target_count * (workload.regressor_count + 1) ** 3


def run_stage(context: Reference[WindowContext], workspace: MatrixBuffer) -> None:
    window, options, output_layout = context.window, context.options, context.window.output_layout
    k, n = window.k, window.k + 1
    norms, workspace = allocate_buffer(workspace, 1, n)
    matrix, workspace = allocate_buffer(workspace, n, n)
    spectrum, workspace = eigen.allocate_spectrum(n, norms, workspace)
    for t in range(window.q):
        record = get_subbuffer(context.outputs, t, 0)
        initialise_components(window, options, record, t, True)
        exact_count, smallest, largest = 0, np.inf, 0.0
        for j in range(n):
            if j < k and not options.scale:
                record[output_layout.scales + j] = max(options.parameters[j], _EXACT_SCALE)
                exact_count += options.parameters[j] == 0.0
            norm = window.columns[NORM, j if j < k else k + t] / record[output_layout.scales + j]
            norms[j], largest = norm, maximum(norm, largest)
            smallest = minimum(where(norm > 0.0, norm, np.inf), smallest)
        factor = sqrt(smallest) * sqrt(largest)  # Dividing by this prevents overflow and underflow.
        for i in range(n):
            norms[i] /= factor
            for j in range(i + 1):
                matrix[i, j] = window.correlation[i if i < k else k + t, j] * norms[i] * norms[j]
        eigen.compute_eigenpairs(
            matrix, spectrum, n + 1, np.inf, record[STATUS] <= LAST_SOLVED, workspace
        )
        finite_trace = 0.0
        for a in range(exact_count, n):
            finite_trace += spectrum.values[a]
        for a in range(n):
            section, is_exact = get_section(output_layout, record, a), a < exact_count
            variance = spectrum.values[a] * factor * (factor / window.moments[VARIANCE_DIVISOR])
            section[EIGENVALUE] = np.inf if is_exact else variance
            section[X_EXPLAINED] = 0.0 if is_exact else spectrum.values[a] / finite_trace
            for j in range(n):
                loading = spectrum.vectors[a, j]
                get_vector(output_layout, section, X_LOADINGS)[j] = loading
                get_vector(output_layout, section, X_ROTATIONS)[j] = np.nan if is_exact else loading


STAGE = Stage(run_stage, get_workspace_size, estimate_cost)
