"""Each command's settings, for Python and the command line alike."""
