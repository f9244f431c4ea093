"""Benchmarks, run by `make bench`. docs/performance.md has their figures."""
