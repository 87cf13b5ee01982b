"""Checks the connections, and compares the bucket with the references to it and with the quotas."""
