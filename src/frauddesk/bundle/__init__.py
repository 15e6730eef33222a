"""The saved folder and its formats: a model, and the policy that it was tested with."""
