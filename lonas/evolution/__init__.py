"""The evolutionary loop, its survival rules, and ranking by raw scores."""
