"""Tools for working on evalstore. They are not distributed."""
