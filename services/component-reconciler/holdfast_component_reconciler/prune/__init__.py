"""Removing objects: gathering the facts for `decide_removal`, and carrying out its verdict."""
