"""Path encodings, self-supervised accuracy predictors, and the searches that they guide."""
