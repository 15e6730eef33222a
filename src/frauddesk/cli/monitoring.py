"""`frauddesk monitor`."""
