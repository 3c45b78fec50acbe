"""Drift, quality gates and measured performance."""
