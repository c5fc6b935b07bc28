"""The `coward` command: arguments in, text out. Each command imports what it needs when it runs."""
