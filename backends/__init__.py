"""The built-in backends: one module a solver, each imported only when it is chosen."""
