"""The pages. Each asks the inspection library, and hands the answer to a template."""
