"""Carrying out a trial: reusing earlier runs, making the calls, and storing what comes back."""
