"""Delivery of questions to roles, and of answers to askers, through the mail store."""
