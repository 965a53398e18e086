"""A suite on Stoker and on other engines, each in a process of its own. The other engines are never dependencies."""
