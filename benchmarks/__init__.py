"""Benchmarks. Run them on an otherwise idle machine, with `make bench`."""
