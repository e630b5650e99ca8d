"""The HTML report: one page that needs no network."""

from memtrial.reports.html.page import render_html

__all__ = ["render_html"]
