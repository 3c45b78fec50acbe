"""Batch scoring: output columns, decision rules, reasons and statistics."""
