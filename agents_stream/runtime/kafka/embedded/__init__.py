"""Apache Kafka as a child process, for use without a cluster."""
