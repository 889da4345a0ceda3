"""IR to IR, one pass to a module. Those here serve every target."""
