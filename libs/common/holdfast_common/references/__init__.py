"""Which objects name which others: paths, the catalogue of known references, and listing."""
