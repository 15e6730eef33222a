"""What the service decided, what came of it, and what that saved."""
