"""Settings for running on Spark."""

from frauddesk.config.section import Section


class Cluster(Section):
    pass
