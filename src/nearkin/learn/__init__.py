"""From neighbours to answers, on arrays alone: votes, their tuning, the learned distance and calibration."""
