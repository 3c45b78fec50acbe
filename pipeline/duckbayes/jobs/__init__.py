"""The nightly job: load, check, train, score and publish, with a record of each run."""
