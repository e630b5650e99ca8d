"""Conversations from traces and transcripts, and the suite that they become."""
