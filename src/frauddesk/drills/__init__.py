"""Plants attacks and innocent rushes in a team's own traffic, and sees what the engine does."""
