"""`lonas fit`: a plan that spends a given time on the other steps."""
