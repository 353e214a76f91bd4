"""Constants of the environment loop from when resets and random events were gathered onto some steps."""

TIME_OUT_STEPS = EVENT_STEPS = 1
