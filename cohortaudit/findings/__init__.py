"""What an auditor reads: documents built from a finished audit's arrays."""
