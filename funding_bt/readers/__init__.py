"""Reading the files and frames that users hold."""
