"""Drives the release binary and a real Apache Kafka, for the end-to-end tests, the chaos test and the benchmarks."""
