"""The networks: parser, encoder and matcher."""
