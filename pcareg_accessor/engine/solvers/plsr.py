"""Partial least squares, in Dayal and MacGregor's kernel form, which needs only cross products."""

from collections.abc import Callable

import numpy as np

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..compiler.simd import Mask, full_like, reduce_any, sqrt, where
from ..linalg.dense import add_multiple, dot, multiply_symmetric
from ..linalg.eigen import NULL_TOLERANCE, compute_error_scale
from ..moments.correlation import WindowCorrelation, compute_column_scales
from ..outputs import (
    HYPERPARAMETER,
    MODEL_DF,
    SLOPES,
    STATUS,
    X_EXPLAINED,
    X_LOADINGS,
    X_ROTATIONS,
    X_WEIGHTS,
    Y_EXPLAINED,
    Y_LOADING,
    Y_WEIGHT,
)
from ..program import Solver
from ..spec import NOT_UNIQUE, OK, SINGULAR, SolverOptions
from ..stages.components import get_section, get_vector, initialise_components

# A correlation this small is rounding error.
COVARIANCE_TOLERANCE = 1e-13


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return 2 * k + q * (k + 2) + 3 * options.component_count * k


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return (1 + options.component_count) * q * k * k


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    extract_components(_copy_direction, 1, window, options, outputs, active, workspace)


@inlined
def _copy_direction(
    cross_products: MatrixBuffer,
    k: int,
    m: int,
    out: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> Mask:
    for j in range(k):
        out[j] = cross_products[j]
    return full_like(active, False)


@kernel
def extract_components(
    compute_direction: Callable[..., Mask],
    m: int,
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active_lanes: Mask,
    workspace: MatrixBuffer,
) -> None:
    """Fit one model to each group of `m` consecutive targets.

    `compute_direction` writes the direction of maximum covariance, and returns where it has a tie.
    """
    k, output_layout = window.k, window.output_layout
    scales, workspace = allocate_buffer(workspace, 1, k)
    target_scales, workspace = allocate_buffer(workspace, 1, m)
    covariances, workspace = allocate_buffer(workspace, 1, m)
    scaled, workspace = allocate_buffer(workspace, 1, k)
    cross_products, workspace = allocate_buffer(workspace, m, k)
    weights, workspace = allocate_buffer(workspace, options.component_count, k)
    loadings, workspace = allocate_buffer(workspace, options.component_count, k)
    rotations, workspace = allocate_buffer(workspace, options.component_count, k)
    factor, out_of_range = compute_column_scales(window, 0, k, options.scale, scales)
    trace = dot(scales, scales, k)

    for first in range(0, window.q, m):
        records = get_subbuffer(outputs, first, 0)
        target_factor, targets_out_of_range = compute_column_scales(
            window, k + first, m, options.scale, target_scales
        )
        singular = out_of_range | targets_out_of_range | ~(trace > 0.0)
        for t in range(m):
            for j in range(k):
                cross_products[t, j] = (
                    window.correlation[k + first + t, j] * scales[j] * target_scales[t]
                )
                records[t, SLOPES + j] = 0.0
            if options.with_components:
                initialise_components(
                    window, options, get_subbuffer(records, t, 0), first + t, True
                )
        active, status = active_lanes & ~singular, where(singular, SINGULAR, OK)
        explained = component_count = 0.0

        for a in range(options.component_count):
            has_covariance = False
            for t in range(m):
                for j in range(k):
                    has_covariance |= (
                        abs(cross_products[t, j])
                        > COVARIANCE_TOLERANCE * scales[j] * target_scales[t]
                    )
            active &= (
                has_covariance
                & (records[HYPERPARAMETER] > a)
                & ~(explained >= options.variance_fraction * trace)
            )
            if not reduce_any(active):
                break
            weight, loading = get_subbuffer(weights, a, 0), get_subbuffer(loadings, a, 0)
            rotation = get_subbuffer(rotations, a, 0)
            tied = compute_direction(cross_products, k, m, weight, active, workspace)
            for i in range(a):  # The weights are orthogonal, except for rounding error.
                earlier_weight = get_subbuffer(weights, i, 0)
                add_multiple(weight, -dot(weight, earlier_weight, k), earlier_weight, k)
            inverse = 1.0 / sqrt(dot(weight, weight, k))
            for j in range(k):
                rotation[j] = weight[j] = weight[j] * inverse
            for i in range(a):
                projection = dot(weight, get_subbuffer(loadings, i, 0), k)
                add_multiple(rotation, -projection, get_subbuffer(rotations, i, 0), k)
            for j in range(k):
                scaled[j] = rotation[j] * scales[j]
            multiply_symmetric(window.correlation, scaled, loading, k)
            score_squares = dot(scaled, loading, k)
            active &= score_squares > NULL_TOLERANCE * compute_error_scale(rotation, scales, k)
            inverse = 1.0 / score_squares
            for j in range(k):
                loading[j] *= scales[j] * inverse
            x_squares = score_squares * dot(loading, loading, k)
            explained += x_squares
            component_count += where(active, 1.0, 0.0)
            status = where(active, where(tied, NOT_UNIQUE, OK), status)
            for t in range(m):
                covariances[t] = covariance = dot(get_subbuffer(cross_products, t, 0), weight, k)
                add_multiple(get_subbuffer(cross_products, t, 0), -covariance, loading, k)
                coefficient = (
                    covariance * inverse / where(target_scales[t] > 0.0, target_scales[t], 1.0)
                )
                for j in range(k):
                    records[t, SLOPES + j] += where(active, coefficient * scaled[j], 0.0)
            if not options.with_components:
                continue
            nan_if_unused = where(active, 1.0, np.nan)
            y_squares = dot(covariances, covariances, m)
            y_explained = y_squares * inverse / dot(target_scales, target_scales, m)
            for t in range(m):
                section = get_section(output_layout, get_subbuffer(records, t, 0), a)
                section[X_EXPLAINED] = nan_if_unused * x_squares / trace
                section[Y_EXPLAINED] = nan_if_unused * y_explained
                section[Y_LOADING] = (
                    nan_if_unused * covariances[t] * inverse * target_factor / factor
                )
                section[Y_WEIGHT] = nan_if_unused * covariances[t] / sqrt(y_squares)
                for j in range(k):
                    get_vector(output_layout, section, X_LOADINGS)[j] = nan_if_unused * loading[j]
                    get_vector(output_layout, section, X_WEIGHTS)[j] = nan_if_unused * weight[j]
                    get_vector(output_layout, section, X_ROTATIONS)[j] = nan_if_unused * rotation[j]

        for t in range(m):
            records[t, STATUS] = status
            records[t, HYPERPARAMETER] = records[t, MODEL_DF] = component_count


SOLVER = Solver(solve, get_workspace_size, estimate_cost)
