"""One schema behind the TOML file, the flags and the Python API."""

from frauddesk.config.policy import Costs
from frauddesk.config.settings import CONFIG_NAME, CONFIG_VERSION, Settings, load_settings

__all__ = ["CONFIG_NAME", "CONFIG_VERSION", "Costs", "Settings", "load_settings"]
