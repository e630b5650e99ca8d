"""An experiment's reports. Its page is in `reports.html.experiment`."""
