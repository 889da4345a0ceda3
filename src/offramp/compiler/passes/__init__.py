"""IR to IR. Each module is one pass, or one analysis that several passes use."""
