"""The service. Its routes, commands and settings are public; its Python modules are not."""
