"""On-chain alerts: their cases, their evidence and the blocks that they are in."""
