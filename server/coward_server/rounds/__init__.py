"""Running rounds: choosing sites, collecting their uploads, and committing the result."""
