"""The SO-101 arm, over the serial bus of its Feetech STS3215 servos."""
