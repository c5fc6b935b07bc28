"""What a federation keeps on disk."""
