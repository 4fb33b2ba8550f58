"""What docs/performance.md and docs/results.md report."""
