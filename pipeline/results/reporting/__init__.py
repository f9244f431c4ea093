"""This package writes report.html, one file with the map, every page's links and the audit."""
