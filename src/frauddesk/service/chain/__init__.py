"""On-chain transactions at the desk: their endpoints, and following them on a node."""
