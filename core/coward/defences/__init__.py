"""The defences that Coward brings. `coward.defence.registry` has their names."""
