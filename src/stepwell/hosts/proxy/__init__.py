"""The proxy: an HTTP relay that rewrites nothing but the history in a request."""
