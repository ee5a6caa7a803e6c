"""Deploys, canaries, shadows and replay, on top of the Kafka runtime."""
