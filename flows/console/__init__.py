"""The web application that `serve` runs. Like the command line, it only calls commands."""
