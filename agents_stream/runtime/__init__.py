"""Runs the engine over topics: on Kafka, or in this process."""
