"""Self-contained HTML pages for people to read and print."""
