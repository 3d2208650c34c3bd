"""The mathematics of each estimator, as a `program.Solver` named SOLVER."""
