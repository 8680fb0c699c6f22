"""The row form that every model lowers to, and exact transformations of it."""
