"""`frauddesk chain simulate`."""
