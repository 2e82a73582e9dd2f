"""`ab demo`: runs the main workflow on generated repositories."""
