"""Training and scoring on Apache Spark, whose tasks run this package's reader, row counter and scoring kernel.

These modules import pyspark only inside functions, so that its absence gets an error with a hint.
"""
