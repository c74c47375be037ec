"""Watching a Component's objects, and the Pods and workloads that it waits for."""
