"""Total least squares and Deming regression.

In correlation units, let C be the regressors' matrix, b₀ the OLS slopes and ρ the fraction of the
target's variance that they leave unexplained. Let E hold the regressors' error deviations, and `a`
the target's error variance. With M = E C⁻¹ E and g = E b₀, the inverse of the least eigenvalue is
the largest root ν of

    a/ν + gᵀ(ν - M)⁻¹g = ρ,    and the slopes are    b₀ + C⁻¹ E (ν - M)⁻¹g.

Targets share M's tridiagonal form, in which each trial value of ν costs O(k). Only M's largest
eigenvalues matter, so columns of very different scales lose no precision, and a regressor with no
error is a zero in E.
"""

from typing import NamedTuple

from ..compiler.buffers import MatrixBuffer, allocate_buffer, get_subbuffer
from ..compiler.jit import inlined, kernel
from ..compiler.signatures import Reference
from ..compiler.simd import FloatVector, Mask, full_like, maximum, minimum, reduce_any, sqrt, where
from ..linalg import tridiagonal
from ..linalg.dense import (
    MAXIMUM_VARIANCE_INFLATION,
    add_multiple,
    compute_inflation,
    copy_symmetric,
    dot,
    factorise_ldl,
    solve_ldl,
)
from ..moments.correlation import (
    INVERSE_NORM,
    NORM,
    WindowCorrelation,
    compute_minimum_eigenvalue_ratio,
)
from ..outputs import IDENTIFIED, MODEL_DF, SLOPES, STATUS
from ..program import Kernel, Solver
from ..spec import NOT_UNIQUE, OK, SINGULAR, WEAK, SolverOptions
lazy from ..inference.fieller import describe_interval

# Let λ₁ ≤ λ₂ be the least eigenvalues of the regressors and target together, and u the eigenvector
# of λ₁. A fit is WEAK if λ₁ exceeds this fraction of the regressors' own least eigenvalue.
WEAK_THRESHOLD = 0.9
# A fit is NOT_UNIQUE if (1 - λ₁/λ₂) times the magnitude of u's target entry is below this.
UNIQUENESS_TOLERANCE = 1e-11
# The jackknife is invalid if λ₁ and λ₂ are fewer standard errors apart than this.
MINIMUM_EIGENGAP_Z = 2.0


class SharedFactors(NamedTuple):
    """The factorisations that all the targets share."""

    k: int
    noise_scales: MatrixBuffer  # E, with 1 as its largest entry
    factors: MatrixBuffer  # the LDLᵀ factors of C
    reflectors: MatrixBuffer  # the Householder vectors that reduce M to `band`
    band: MatrixBuffer  # M in tridiagonal form
    pole: FloatVector  # just above M's largest eigenvalue
    with_identification: bool
    minimum_ratio: FloatVector  # the least λ₂/λ₁ at which the jackknife is valid


def get_workspace_size(k: int, q: int, options: SolverOptions) -> int:
    return 3 * k * k + (5 + tridiagonal.BAND_ROWS) * k


def estimate_cost(k: int, q: int, options: SolverOptions) -> float:
    return 2 * k**3 + q * k * (30 + 3 * k)


def solve(
    window: Reference[WindowCorrelation],
    options: Reference[SolverOptions],
    outputs: MatrixBuffer,
    active: Mask,
    workspace: MatrixBuffer,
) -> None:
    k, columns = window.k, window.columns
    noise_scales, workspace = allocate_buffer(workspace, 1, k)
    factors, workspace = allocate_buffer(workspace, k, k)
    matrix, workspace = allocate_buffer(workspace, k, k)
    band, workspace = allocate_buffer(workspace, tridiagonal.BAND_ROWS, k)
    maximum_noise = pole = full_like(columns[NORM, 0], 0.0)
    for j in range(k):
        noise_scales[j] = options.parameters[j] * (
            1.0 if options.scale else columns[INVERSE_NORM, j]
        )
        maximum_noise = maximum(noise_scales[j], maximum_noise)
    if k == 1:
        singular = window.correlation[0] == 0.0
    else:
        lower, remaining_workspace = allocate_buffer(workspace, k, k)
        copy_symmetric(window.correlation, factors, k)
        rank = factorise_ldl(factors, k)[0]
        inflation = compute_inflation(factors, band, lower, k)
        singular = (rank < k) | (inflation > MAXIMUM_VARIANCE_INFLATION)
        for j in range(k):
            noise_scales[j] /= maximum(maximum_noise, 1e-300)
        _compute_scaled_inverse(factors, lower, noise_scales, matrix, k)
        tridiagonal.reduce_matrix(matrix, band, k, remaining_workspace)
        pole = tridiagonal.bound_largest_eigenvalue(band, k, active & ~singular)
    minimum_ratio = (
        compute_minimum_eigenvalue_ratio(window, MINIMUM_EIGENGAP_Z)
        if options.with_identification
        else pole
    )
    shared = SharedFactors(
        k, noise_scales, factors, matrix, band, pole, options.with_identification, minimum_ratio
    )

    for t in range(window.q):
        # `ratio` is the largest regressor error deviation over the target's, in correlation units.
        ratio = maximum_noise if options.scale else maximum_noise * columns[NORM, k + t]
        varies = columns[NORM, k + t] > 0.0
        slopes = get_subbuffer(outputs, t, SLOPES)
        correlations = get_subbuffer(window.correlation, k + t, 0)
        if k == 1:
            unique, weak, separated = _solve_one_regressor(
                correlations[0], ratio, minimum_ratio, slopes
            )
        else:
            active_targets = active & varies & ~singular
            unique, weak, separated = _solve_secular_equation(
                shared, correlations, ratio, slopes, active_targets, workspace
            )
        if options.with_identification:
            outputs[t, IDENTIFIED] = where(separated | ~varies, 1.0, 0.0)
        status = where(varies, where(unique, where(weak, WEAK, OK), NOT_UNIQUE), OK)
        outputs[t, STATUS], outputs[t, MODEL_DF] = where(singular, SINGULAR, status), k
        for j in range(k):
            slopes[j] = where(varies, slopes[j], 0.0)


@inlined
def _solve_one_regressor(
    correlation: FloatVector,
    noise_ratio: FloatVector,
    minimum_ratio: FloatVector,
    slopes: MatrixBuffer,
) -> tuple[Mask, Mask, Mask]:
    """Write the slope. Return masks: it is unique, it is weak, and λ₂/λ₁ ≥ `minimum_ratio`."""
    # Inverting a ratio above 1 keeps the quadratic formula from cancelling or overflowing.
    is_inverted = noise_ratio > 1.0
    ratio = where(is_inverted, 1.0 / noise_ratio, noise_ratio)
    squared = ratio * ratio
    half_difference = 0.5 - 0.5 * squared
    root = sqrt(half_difference * half_difference + squared * correlation * correlation)
    numerator = where(is_inverted, half_difference + root, correlation)
    denominator = where(is_inverted, correlation, half_difference + root)
    slopes[0] = numerator / denominator
    # With λ₂ the larger eigenvalue, λ₁λ₂ is the determinant and λ₂ - λ₁ is twice the root.
    larger_value = 0.5 + 0.5 * squared + root
    margin = 2.0 * root * denominator
    threshold = UNIQUENESS_TOLERANCE * larger_value
    squared_norm = numerator * numerator + denominator * denominator
    unique = margin * margin > threshold * threshold * squared_norm
    unexplained = 1.0 - correlation * correlation
    weak = unexplained * where(is_inverted, 1.0, squared) > WEAK_THRESHOLD * larger_value
    determinant = squared * unexplained
    return unique, weak, larger_value * larger_value >= minimum_ratio * determinant


@inlined
def _compute_scaled_inverse(
    factors: MatrixBuffer,
    lower: MatrixBuffer,
    noise_scales: MatrixBuffer,
    out: MatrixBuffer,
    k: int,
) -> None:
    """Write M = E C⁻¹ E to `out`, given the LDLᵀ `factors` of C, and L⁻¹ in `lower`."""
    for i in range(k):
        row = get_subbuffer(out, i, 0)
        for j in range(i + 1):
            row[j] = 0.0
        for r in range(i, k):
            add_multiple(row, lower[r, i] * factors[r, r], get_subbuffer(lower, r, 0), i + 1)
        for j in range(i + 1):
            row[j] *= noise_scales[i] * noise_scales[j]


@kernel
def _solve_secular_equation(
    shared: SharedFactors,
    correlations: MatrixBuffer,
    ratio: FloatVector,
    slopes: MatrixBuffer,
    active_targets: Mask,
    workspace: MatrixBuffer,
) -> tuple[Mask, Mask, Mask]:
    """Write the slopes, and return the same masks as `_solve_one_regressor`."""
    k, noise_scales, factors, reflectors, band, pole, with_identification, minimum_ratio = shared
    projection, workspace = allocate_buffer(workspace, 1, k)
    solved, workspace = allocate_buffer(workspace, 1, k)
    change, workspace = allocate_buffer(workspace, 1, k)
    pivots, workspace = allocate_buffer(workspace, 1, k)
    for j in range(k):
        slopes[j] = correlations[j]
    solve_ldl(factors, slopes, k)
    unexplained = maximum(1.0 - dot(correlations, slopes, k), 1e-30)
    target_variance = minimum(1.0 / (ratio * ratio), 1e100)
    for j in range(k):
        projection[j] = noise_scales[j] * slopes[j]
    tridiagonal.apply_reflectors(reflectors, band, k, projection, False)

    # Newton's method on the reciprocal of the equation converges to ν from below.
    root = maximum((target_variance + dot(projection, projection, k)) / unexplained, pole)
    iterating = active_targets
    scale, correction = 1.0 / unexplained, full_like(root, 0.0)
    for _ in range(100):
        tridiagonal.factorise_shifted(band, k, root, pivots)
        tridiagonal.solve_shifted(band, k, pivots, projection, solved)
        inverse = 1.0 / root
        total = target_variance * inverse + dot(projection, solved, k)
        correction = (total - unexplained) / (
            target_variance * inverse * inverse + dot(solved, solved, k)
        )
        step = correction * total * scale
        iterating &= step > maximum(1e-8 * (root - pole), 4e-16 * root)
        if not reduce_any(iterating):
            break
        root += where(iterating, step, 0.0)

    # Near the pole ν has too few digits to determine (ν - M)⁻¹g, so apply the last step to that.
    tridiagonal.solve_shifted(band, k, pivots, solved, change)
    add_multiple(solved, -correction, change, k)
    tridiagonal.apply_reflectors(reflectors, band, k, solved, True)
    for j in range(k):
        solved[j] *= noise_scales[j]
    solve_ldl(factors, solved, k)
    add_multiple(slopes, 1.0, solved, k)

    # The solution is unique if no other root exceeds this threshold.
    threshold = root * (1.0 - UNIQUENESS_TOLERANCE * sqrt(1.0 + dot(slopes, slopes, k)))
    # If the correction falls below the threshold, ν is the pole and the slopes are infinite.
    unique = (threshold > 0.0) & (root + correction > threshold)
    # Count the roots above the threshold for uniqueness, and then above the one for the jackknife.
    for test in range(1 + with_identification):
        threshold = root / minimum_ratio if test else threshold
        root_count = tridiagonal.factorise_shifted(band, k, threshold, pivots)
        tridiagonal.solve_shifted(band, k, pivots, projection, solved)
        is_above = target_variance / threshold + dot(projection, solved, k) > unexplained
        is_only_root = root_count + where(is_above, 1.0, 0.0) <= 1.0
        unique = unique if test else unique & is_only_root
    return unique, pole > WEAK_THRESHOLD * root, is_only_root


def get_interval_hook() -> Kernel:
    return describe_interval


SOLVER = Solver(solve, get_workspace_size, estimate_cost, get_interval_hook)
