"""The HTTP API, the writer, replicas and the challenger."""
