"""The Component's spec, status and inventory, and a reconcile's inputs and result, as types."""
