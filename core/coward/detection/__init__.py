"""All of the default defence's judging: the signals that score an update, and the decision on those scores."""
