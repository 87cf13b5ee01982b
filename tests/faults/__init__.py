"""Breaks a loaded cluster, heals it, and checks that every promise was kept. `python -m tests.faults` runs it long."""
