"""What a search maximises: one object for each fitness. No torch."""
