"""Array, matrix and resource helpers that know nothing of SVMs."""
