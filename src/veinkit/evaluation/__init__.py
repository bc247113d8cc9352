"""Error rates as defined in ISO/IEC 19795-1, evaluation reports, and score calibration."""
