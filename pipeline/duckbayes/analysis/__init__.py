"""Evaluation of models, and explanations of predictions."""
