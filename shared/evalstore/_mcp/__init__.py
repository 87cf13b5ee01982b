"""A Model Context Protocol server, by which a coding assistant uses an evalstore server."""
