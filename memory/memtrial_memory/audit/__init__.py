"""Verifying, erasing, exporting and importing what a namespace stores."""
