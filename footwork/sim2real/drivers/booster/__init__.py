"""The Booster T1, over the DDS topics of its SDK."""
