"""Benchmarks of speed and memory (docs/benchmarks.md) and of quality (docs/quality.md)."""
