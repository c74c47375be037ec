"""Rendering and comparing deployed Components, through the service's own code."""
