"""Files and DataFrames as tables of typed columns. Uploads, the command line and the library share it."""
