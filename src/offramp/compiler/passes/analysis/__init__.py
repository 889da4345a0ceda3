"""What is known of a loop or a body. These change nothing."""
