"""A table and a target: fit, predict, explain, evaluate, audit, and the model file."""
