"""Settings for links between entities and between transactions."""

from frauddesk.config.section import Section


class Network(Section):
    pass
