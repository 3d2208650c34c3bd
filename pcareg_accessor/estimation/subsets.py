"""Restrict a problem to some of its series, rows or regressors."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress

import numpy as np

from ..engine.data import Columns
from ..engine.spec import BoolArray, IndexArray
from ..windows.schedule import Schedule
from .problem import Problem


def restrict_to_series(
    problem: Problem, target: object, coords: Mapping[str, object], joint: bool
) -> Problem:
    if target is None and not coords:
        return problem
    panels, targets, labels = problem.labels.locate_series(target, coords)
    if joint and len(targets) < problem.data.shape[1]:
        raise ValueError("A joint model fits its targets together, so none can be selected alone.")
    return replace(problem, data=problem.data.select_series(panels, targets), labels=labels)


def restrict_to_rows(problem: Problem, rows: IndexArray, schedule: Schedule) -> Problem:
    """Return the problem of some input rows, under a schedule for those rows."""
    codes = None if problem.cluster_codes is None else problem.cluster_codes[:, rows]
    labels, data = problem.labels.restrict_rows(rows, schedule), problem.data.select_rows(rows)
    return replace(problem, data=data, schedule=schedule, labels=labels, cluster_codes=codes)


def restrict_to_regressors(problem: Problem, is_kept: BoolArray) -> Problem:
    """Return a problem of one panel on some of its regressors, with any indicators as numbers."""
    data = problem.data
    values = data.read_regressors()[is_kept].reshape(1, -1, data.time_count, data.member_count)
    data = data._replace(x=(Columns(values, np.zeros(1, np.int32)),), indicator_counts=())
    return replace(problem, data=data, regressors=list(compress(problem.regressors, is_kept)))
