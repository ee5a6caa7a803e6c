"""The node types of a flow. Nothing here depends on Kafka."""
