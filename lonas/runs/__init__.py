"""Every document that a run stores. No torch."""
