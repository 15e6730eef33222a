"""Features and scoring on Spark."""
