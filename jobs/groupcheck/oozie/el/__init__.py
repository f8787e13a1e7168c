"""Oozie's expression language. Start with `scope`, which evaluates a template that `syntax` has parsed."""
