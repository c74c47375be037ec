"""Running Go templates with upstream's extra functions, on helm's engine."""
