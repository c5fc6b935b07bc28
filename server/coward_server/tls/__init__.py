"""Certificates: the federation's own authority, and what the server shows."""
