"""DeepSeek Harness: the sidecar, the JavaScript bridge and their installation."""
