"""Speed and memory, each as a ratio to a peer in the same run. docs/benchmarks.md has the figures."""
