"""Fit the thresholds of `app/ocr/config.py` on generated lines and pages."""
