"""Sends alerts and new escalations to webhooks."""
