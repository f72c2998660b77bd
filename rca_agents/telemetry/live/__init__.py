"""Private. Prometheus, Jaeger, OpenSearch and Loki, read into a snapshot; and their JSON files."""
