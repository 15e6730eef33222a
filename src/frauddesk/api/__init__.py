"""The public Python function behind each command, in a file of that command's name."""
