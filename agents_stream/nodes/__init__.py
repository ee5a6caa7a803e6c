"""The steps of a flow, one file per node type. Nothing here knows of Kafka."""
