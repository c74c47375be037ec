"""Translating the objects of Flux and Argo CD into Components, and taking them over."""
