"""Exact simplifications of a row form, each beside its inverse."""
