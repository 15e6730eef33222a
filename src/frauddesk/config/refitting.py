"""Settings for refits, and for learning what declines hide."""

from frauddesk.config.section import Section


class Refitting(Section):
    pass
