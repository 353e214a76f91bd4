"""Retargets human motion to a biped, with no table for either body. `pipeline` has the steps."""
