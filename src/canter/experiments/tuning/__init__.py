"""`tune` searches for hyperparameters with Optuna."""
