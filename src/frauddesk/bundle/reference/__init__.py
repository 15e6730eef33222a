"""What was usual when a bundle was fitted, for `frauddesk monitor` to compare with.

It holds shares, rates and rounded quantiles, and nothing about any one transaction or entity.
"""

from frauddesk.bundle.reference.model import Reference

__all__ = ["Reference"]
