"""Our tasks as other libraries' environments, and theirs as ones that our learners can train on."""
