"""The AllBeads kernel: the plugin host and the infrastructure that plugins share. It depends on no plugin."""
