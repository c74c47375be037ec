"""Protects a catalog Component while it has live versions, and collects it afterwards."""
