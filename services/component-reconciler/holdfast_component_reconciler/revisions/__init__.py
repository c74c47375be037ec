"""Keeping rendered revisions, and large inventories, in Secrets."""
