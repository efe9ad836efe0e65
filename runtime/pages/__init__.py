"""The browser app, the offline pages and the CSV files: results in, HTML out."""
