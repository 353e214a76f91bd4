"""The built-in vision-language-action (VLA) policy, and its training by behaviour cloning."""
