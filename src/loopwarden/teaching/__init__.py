"""Disguises for a decoy, the visits in its spool, and the lessons that they teach."""
