"""Run a backend on a problem until the certificate holds."""
