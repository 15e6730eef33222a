"""What a policy would have decided on the stored traffic, before it is published."""
