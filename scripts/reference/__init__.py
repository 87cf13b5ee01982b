"""Writes docs/reference from the code: its operations, commands, client, settings, errors and metrics."""
