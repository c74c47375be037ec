"""All that speaks HTTP to the API server."""
