"""A small site rendered on the server, with no scripts, on the same functions and access rules as the API."""
