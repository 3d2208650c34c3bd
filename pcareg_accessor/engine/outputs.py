"""The output record of one window and target, and the names of its fields.

A record holds the scalars below and the k slopes. For each of the k + 1 terms it then has a flag, a
standard error, the terms of Fieller's interval and a solution, and for each regressor a mean. Then
comes either the covariance matrix, or the centres, scales and residual deviations of the regressors
and the target, followed by one section for each component.
"""

import numpy as np

from .spec import IndexArray, OutputLayout

(
    STATUS,
    HYPERPARAMETER,  # such as the component count; refits hold it fixed
    MODEL_DF,  # the number of slope parameters
    IDENTIFIED,  # 0 where the coefficients have no valid interval
    NOBS,
    DF_RESID,
    RSQUARED_ADJ,
    HAS_CONSTANT,  # with no intercept: 1 where the regressors span a constant
    DURBIN_WATSON,
    HALF_LIFE,
    INFINITE_CAUSE,
    SSR,
    RSQUARED,
    RESID_STD,
    RMSE,
    TARGET_MEAN,
    DEGREES_OF_FREEDOM,  # of the t distribution that goes with the standard errors
    INTERCEPT,
    SLOPES,
) = range(19)

TOO_FEW_BLOCKS, NOT_IDENTIFIED, FAILED_REFIT, TOO_FEW_CLUSTERS = range(4)
INFINITE_CAUSES = (
    "the window has too few independent rows, given its horizon, its weights and the serial "
    "correlation of its residuals",
    "nearly equal eigenvalues leave the coefficients unidentified",
    "a refit without one block of rows does not identify those terms",
    "there are too few clusters, or the two-way variance is negative",
)

# A component's section holds these scalars, and then these three vectors.
EIGENVALUE, X_EXPLAINED, Y_EXPLAINED, Y_LOADING, Y_WEIGHT, VECTORS = range(6)
X_LOADINGS, X_WEIGHTS, X_ROTATIONS, VECTOR_COUNT = range(4)

STATISTICS = frozendict(
    hyperparameter=HYPERPARAMETER,
    df_resid=DF_RESID,
    rsquared_adj=RSQUARED_ADJ,
    has_constant=HAS_CONSTANT,
    nobs=NOBS,
    ssr=SSR,
    rsquared=RSQUARED,
    resid_std=RESID_STD,
    rmse=RMSE,
    target_mean=TARGET_MEAN,
)
SERIAL_STATISTICS = frozendict(durbin_watson=DURBIN_WATSON, half_life=HALF_LIFE)
# `is_excluded` is 1 for a term that a solved window has no estimate of. `solution` is `params` with
# finite values for those terms, and `means` are those of the regressors.
TERM_OUTPUTS = frozenset({"is_excluded", "solution", "means"})
INTERVAL_OUTPUTS = ("interval_variance", "interval_covariance", "ratio_variance")
COVARIANCE_OUTPUTS = frozenset(
    {"bse", "degrees_of_freedom", "infinite_cause", "cov_params", *INTERVAL_OUTPUTS}
)
_COMPONENT_SCALARS = frozendict(
    eigenvalues=EIGENVALUE,
    x_explained=X_EXPLAINED,
    y_explained=Y_EXPLAINED,
    y_loadings=Y_LOADING,
    y_weights=Y_WEIGHT,
)
_COMPONENT_VECTORS = frozendict(x_loadings=X_LOADINGS, x_weights=X_WEIGHTS, x_rotations=X_ROTATIONS)
COMPONENT_OUTPUTS = frozenset(
    {
        *("centres", "scales", "column_resid_std", "target_centre", "target_scale"),
        *_COMPONENT_SCALARS,
        *_COMPONENT_VECTORS,
    }
)


def build_output_layout(
    regressor_count: int, component_count: int, with_components: bool, with_covariance: bool = False
) -> OutputLayout:
    column_count = regressor_count + 1
    is_excluded = SLOPES + regressor_count
    standard_errors = is_excluded + column_count
    interval_terms = standard_errors + column_count
    solution = interval_terms + 2 * column_count + 1
    means = solution + column_count
    centres = means + regressor_count
    scales, column_resid_std, components = (centres + i * column_count for i in (1, 2, 3))
    component_size = VECTORS + VECTOR_COUNT * column_count
    size = components + component_count * component_size if with_components else centres
    size += with_covariance * column_count**2
    return OutputLayout(
        is_excluded,
        standard_errors,
        interval_terms,
        solution,
        means,
        centres,
        centres,
        scales,
        column_resid_std,
        components,
        component_size,
        column_count,
        size,
    )


def get_output_fields(
    name: str, layout: OutputLayout, intercept: bool, component_shape: tuple[int, int]
) -> IndexArray:
    """Return an output's record offsets, in the shape of its leading axes.

    `component_shape` is the number of components and the number of columns that they span.
    """
    regressor_count = layout.vector_size - 1
    terms = np.arange(not intercept, regressor_count + 1)
    sections = layout.components + layout.component_size * np.arange(component_shape[0])
    columns = np.arange(component_shape[1])
    if name in _COMPONENT_SCALARS:
        return np.asarray(sections + _COMPONENT_SCALARS[name], np.int32)
    if name in _COMPONENT_VECTORS:
        vector = VECTORS + _COMPONENT_VECTORS[name] * layout.vector_size + columns
        return np.asarray(sections[:, np.newaxis] + vector, np.int32)
    if name == "cov_params":
        return np.asarray(
            layout.covariance + layout.vector_size * terms[:, np.newaxis] + terms, np.int32
        )
    fields = {
        **STATISTICS,
        **SERIAL_STATISTICS,
        "infinite_cause": INFINITE_CAUSE,
        "interval_variance": layout.interval_terms + terms,
        "interval_covariance": layout.interval_terms + layout.vector_size + terms,
        "ratio_variance": layout.interval_terms + 2 * layout.vector_size,
        "params": INTERCEPT + terms,
        "is_excluded": layout.is_excluded + terms,
        "solution": layout.solution + terms,
        "means": layout.means + np.arange(regressor_count),
        "bse": layout.standard_errors + terms,
        "degrees_of_freedom": DEGREES_OF_FREEDOM,
        "centres": layout.centres + columns,
        "scales": layout.scales + columns,
        "column_resid_std": layout.column_resid_std + columns,
        "target_centre": layout.centres + regressor_count,
        "target_scale": layout.scales + regressor_count,
    }
    return np.asarray(fields[name], np.int32)
