"""The flow modules, which choose queues. Inputs, processes and outputs have their own packages."""
