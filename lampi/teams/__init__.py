"""Teams built in Python or YAML. Both make ordinary terms that call the patterns of `calculus/std`."""
