"""Carrying out a plan's writes, wave by wave."""
