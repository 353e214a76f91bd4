"""What vision-language-action (VLA) base policies share between training and a robot's computer."""
