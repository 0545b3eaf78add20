"""The layers and the seeded weights that the spaces' networks share."""
