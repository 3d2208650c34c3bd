"""Restrict a problem to some of its series, groups or rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..engine.batches import select_rows
from ..engine.spec import Data, IndexArray
from ..windows.schedule import Schedule
from .problem import Problem


def select_series(
    problem: Problem, target: object, coords: Mapping[str, object], joint: bool
) -> Problem:
    if target is None and not coords:
        return problem
    panels, targets, labels = problem.labels.select_series(target, coords)
    x, y, weights = problem.data
    if joint and len(targets) < y.shape[1]:
        raise ValueError("A joint model fits its targets together, so none can be selected alone.")
    if len(panels) < len(x) or (np.diff(panels) < 0).any():
        x, y, weights = x[panels], y[panels], None if weights is None else weights[panels]
    return replace(problem, data=Data(x, y[:, targets], weights), labels=labels)


def select_problem_rows(problem: Problem, rows: IndexArray, schedule: Schedule) -> Problem:
    """Return the problem of some input rows, under a schedule for those rows."""
    codes = None if problem.cluster_codes is None else problem.cluster_codes[:, rows]
    labels = problem.labels.select_rows(rows, schedule)
    return replace(
        problem,
        data=select_rows(problem.data, rows),
        schedule=schedule,
        labels=labels,
        cluster_codes=codes,
    )
