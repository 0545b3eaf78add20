"""Sub-networks of a pretrained donor, which inherit its weights."""
