"""ComponentSets: their members and waves as pure functions, and their controller."""
