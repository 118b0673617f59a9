"""Pure functions of arrays: figures, folds, the holdout test and the forward gate."""
