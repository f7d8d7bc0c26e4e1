"""Page blocks and plots, shared by the report and the papers."""
