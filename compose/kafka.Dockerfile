# Kafka 4.2.2, with the jars of 4.3.1 beside it for volumes that 4.3.1 has formatted.
FROM apache/kafka:4.2.2

RUN mv /opt/kafka/libs /opt/kafka/libs-4.2.2
COPY --from=apache/kafka:4.3.1 /opt/kafka/libs /opt/kafka/libs-4.3.1
COPY choose-kafka.sh /opt/kafka/
CMD ["sh", "/opt/kafka/choose-kafka.sh", "/etc/kafka/docker/run"]
