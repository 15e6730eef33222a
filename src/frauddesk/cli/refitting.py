"""Commands that try a new model beside the one that serves."""
