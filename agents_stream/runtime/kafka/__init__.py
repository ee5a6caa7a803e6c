"""Clients, with the deadlines and workarounds that aiokafka needs."""
