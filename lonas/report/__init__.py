"""What a person sees of a run: summaries, tables and the HTML page."""
