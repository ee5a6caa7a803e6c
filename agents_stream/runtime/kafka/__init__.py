"""The Kafka runtime. Nothing else uses aiokafka."""
