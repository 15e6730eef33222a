"""Features, model and policy to a decision with reasons. Every path that decides comes here."""
