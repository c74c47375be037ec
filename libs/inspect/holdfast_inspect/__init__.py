"""Answers about a cluster, read directly, so that they can be had while the services are down.

Its functions return values, and neither print nor write. The `holdfast` command shows them.
"""
