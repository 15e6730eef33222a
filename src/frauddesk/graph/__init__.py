"""Links and flows between entities."""
