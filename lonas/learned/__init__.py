"""The learned fitness: trained accuracy, predicted from a table of trained networks. No torch."""
