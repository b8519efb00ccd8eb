"""What a fit found, for readers who did not run it: an HTML page, and a workbook's summary."""
