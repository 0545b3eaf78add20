"""Small numeric helpers: units, shapes, confidence intervals and schedules."""
