"""The commands. Each imports what it needs as it runs, so that help and `show` never load torch."""
