"""Events, and their delivery to files, syslog and webhooks."""
