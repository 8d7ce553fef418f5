"""Making blocks: facts taken by code, digests, prompts, acceptance and the observer."""
