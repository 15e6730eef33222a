"""Whether a model is still fit for the traffic that it meets."""
