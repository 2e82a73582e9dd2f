"""The record of workers. A worker is one relay run in its own process."""
