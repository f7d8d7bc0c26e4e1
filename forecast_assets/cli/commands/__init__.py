"""The commands, a module for each task. Heavy imports go inside the functions, to keep `--help` quick."""
