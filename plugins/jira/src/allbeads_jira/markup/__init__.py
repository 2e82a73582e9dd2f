"""Converts Markdown to and from JIRA's rich text: ADF in Cloud, and wiki markup in Data Center."""
