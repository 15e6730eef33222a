"""The review desk: cases, people, webhooks and pages."""
