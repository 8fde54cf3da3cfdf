"""What a project has decided: its config, its whitelist and who owns that."""
