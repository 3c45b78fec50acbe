"""One function per use case, with a typed config in and a typed result out. Every interface calls these."""
