"""Find the URLs in a file of seeds: a list, a delimited table or an Excel workbook."""
