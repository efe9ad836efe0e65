"""Who is who: arrays in, decisions out."""
