"""Runs a transaction on py-evm. Only a worker process imports this: see `chain.worker`."""

from frauddesk.extras import require

require("eth", "chain")
