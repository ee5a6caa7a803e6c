"""Runs a flow on Kafka: records, tasks, checkpoints and the embedded broker."""
