"""Restrict a problem to some of its series, groups or rows."""

from collections.abc import Mapping
from dataclasses import replace

from ..engine.spec import IndexArray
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
