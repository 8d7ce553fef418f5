"""The wire formats of the scripted model, each with its providers' rules."""
