"""The HTML pages and the CSV file."""
