"""The one reader and the one writer, and the code that they share."""
