"""Terminal summaries, charts and the HTML report."""
