"""The Component's spec, status and inventory as types, and the errors that all stages share."""
