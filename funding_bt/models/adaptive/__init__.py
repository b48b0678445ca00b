"""The adaptive model: a filter on premium integrals, sharpened by bars, and kept calibrated."""
