"""Principal component regression. Targets that share a window share its decomposition."""

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, minimum, reduce_any, where
from ..linalg import eigen
from ..linalg.dense import dot
from ..linalg.eigen import (
    TIE_TOLERANCE,
    Spectrum,
    allocate_spectrum,
    compute_eigenpairs,
    compute_error_scale,
)
from ..moments.correlation import (
    NORM,
    WindowCorrelation,
    compute_column_scales,
    compute_minimum_eigenvalue_ratio,
)
from ..moments.state import VARIANCE_DIVISOR
from ..outputs import (
    EIGENVALUE,
    HYPERPARAMETER,
    IDENTIFIED,
    MODEL_DF,
    SLOPES,
    STATUS,
    X_EXPLAINED,
    X_LOADINGS,
    X_ROTATIONS,
    Y_EXPLAINED,
    Y_LOADING,
)
from ..program import Solver
from ..spec import NOT_UNIQUE, OK, SINGULAR, SolverOptions
from ..stages.components import get_section, get_vector, initialise_components

# The jackknife needs this many standard errors between the last eigenvalue used and the next one.
MINIMUM_EIGENGAP_Z = 2.5


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return k * (k + 2) + eigen.get_workspace_size(k)


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return 3 * k**3 + (1 + options.component_count) * q * k


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    k = window.k
    scales, workspace = allocate_buffer(workspace, 1, k)
    matrix, workspace = allocate_buffer(workspace, k, k)
    spectrum, workspace = allocate_spectrum(k, scales, workspace)
    factor, out_of_range = compute_column_scales(window, 0, k, options.scale, scales)
    for i in range(k):
        for j in range(i + 1):
            matrix[i, j] = window.correlation[i, j] * scales[i] * scales[j]
    singular = out_of_range | ~(dot(scales, scales, k) > 0.0)
    active &= ~singular
    maximum_count = 0
    for t in range(window.q):
        while reduce_any(active & (outputs[t, HYPERPARAMETER] > maximum_count)):
            maximum_count += 1
    compute_eigenpairs(
        matrix, spectrum, maximum_count, options.variance_fraction, active, workspace
    )
    regress_on_components(
        window, options, outputs, spectrum, maximum_count, factor, singular, active, workspace
    )


@inlined
def regress_on_components(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    spectrum: Spectrum,
    maximum_count: int,
    factor: FloatVector,
    singular: Mask,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    """Write the outputs. `factor` and the spectrum's norms are from `compute_column_scales`."""
    k, output_layout = window.k, window.output_layout
    scales, direction = spectrum.column_norms, workspace
    trace = dot(scales, scales, k)
    for t in range(window.q):
        outputs[t, STATUS] = where(singular, SINGULAR, OK)
        for j in range(k):
            outputs[t, SLOPES + j] = 0.0
        if options.with_components:
            initialise_components(window, options, get_subbuffer(outputs, t, 0), t, False)
    minimum_ratio = (
        compute_minimum_eigenvalue_ratio(window, MINIMUM_EIGENGAP_Z)
        if options.with_identification
        else trace
    )
    explained = component_count = 0.0
    for a in range(maximum_count):
        value, vector = spectrum.values[a], get_subbuffer(spectrum.vectors, a, 0)
        active &= (value > 0.0) & ~(explained >= options.variance_fraction * trace)
        if not reduce_any(active):
            break
        explained += value
        component_count += where(active, 1.0, 0.0)
        eigengap = value - spectrum.values[a + 1]
        tied = eigengap < TIE_TOLERANCE * compute_error_scale(vector, scales, k)
        inverse = 1.0 / value
        for j in range(k):
            direction[j] = vector[j] * scales[j]
        for t in range(window.q):
            used = active & (outputs[t, HYPERPARAMETER] > a)
            outputs[t, STATUS] = where(used, where(tied, NOT_UNIQUE, OK), outputs[t, STATUS])
            if options.with_identification:
                is_separated = where(value >= minimum_ratio * spectrum.values[a + 1], 1.0, 0.0)
                outputs[t, IDENTIFIED] = where(used, is_separated, outputs[t, IDENTIFIED])
            covariance = dot(direction, get_subbuffer(window.correlation, k + t, 0), k)
            loading = covariance * inverse
            for j in range(k):
                outputs[t, SLOPES + j] += where(used, loading * direction[j], 0.0)
            if options.with_components:
                section = get_section(output_layout, get_subbuffer(outputs, t, 0), a)
                nan_if_unused = where(used, 1.0, np.nan)
                section[EIGENVALUE] = (
                    nan_if_unused * value * factor * (factor / window.moments[VARIANCE_DIVISOR])
                )
                section[X_EXPLAINED] = nan_if_unused * value / trace
                section[Y_EXPLAINED] = nan_if_unused * loading * covariance
                section[Y_LOADING] = nan_if_unused * loading * window.columns[NORM, k + t] / factor
                for j in range(k):
                    get_vector(output_layout, section, X_LOADINGS)[j] = nan_if_unused * vector[j]
                    get_vector(output_layout, section, X_ROTATIONS)[j] = nan_if_unused * vector[j]
    for t in range(window.q):
        used_count = minimum(component_count, outputs[t, HYPERPARAMETER])
        outputs[t, HYPERPARAMETER] = outputs[t, MODEL_DF] = used_count


SOLVER = Solver(solve, get_workspace_size, estimate_cost)
