"""Remakes the tables and charts of docs/performance.md."""
