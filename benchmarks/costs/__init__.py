"""What each feature costs for one event, beside a bare loop that does the same. See docs/performance.md."""
