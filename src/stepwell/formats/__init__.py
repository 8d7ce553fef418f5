"""One module for each message format or log, to entries and back."""
