"""The agent turn that answers one question: its prompt, sandbox, file changes and memory."""
