apiVersion: v2
name: evalstore
description: Keeps the datasets that teams evaluate AI agents with. PostgreSQL, RabbitMQ and S3 are yours to provide.
type: application
version: 0.2.0
appVersion: 0.2.0
# The API's preStop hook is a `sleep` action.
kubeVersion: ">=1.30.0-0"
annotations:
  # The number of the newest migration. Pods are replaced one by one only while this stays the same.
  evalstore/migration: "0022"
