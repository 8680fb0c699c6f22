"""A grid search whose fits share their work."""
