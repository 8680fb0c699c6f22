"""Benchmarks of svmqp against its peers. Run ``python -m benchmarks --help``."""
