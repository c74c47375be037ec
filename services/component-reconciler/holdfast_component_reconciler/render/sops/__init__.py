"""Decrypting files and objects with the real sops."""
