"""The archive as one file in the home."""
