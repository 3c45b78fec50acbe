"""One module per section of the report. Each returns plain values for assets/report.html."""
