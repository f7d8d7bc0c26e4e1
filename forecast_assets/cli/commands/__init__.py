"""One module per command or family of commands. Heavy imports go inside the functions, to keep `--help` quick."""
