"""The ray caster: one kernel for all scenes, traced as the lane engine is, with a pixel in each lane."""
