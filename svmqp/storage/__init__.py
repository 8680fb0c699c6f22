"""Fitted models as files: versioned, atomic and free of pickle."""
