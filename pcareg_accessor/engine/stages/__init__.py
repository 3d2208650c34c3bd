"""The steps of each window, as a `program.Stage` named STAGE. `inference` has more."""
