"""Speed as ratios within one run. `make bench` runs it; docs/performance.md has the figures."""
