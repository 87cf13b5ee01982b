"""Upgrades from the last release, which is started for real. `python -m tests.upgrade` times the migrations."""
