"""Server-side apply: managed fields, drift and ignored fields. It knows no Component."""
