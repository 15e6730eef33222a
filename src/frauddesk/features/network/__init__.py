"""Features that read other entities' rows: flows, snapshots of the graph, and edge lists."""
