"""Kafka transactions: writing them, and finding and ending those that hang."""
