"""This package writes report.html, one file with the audit, the map and the page facts."""
