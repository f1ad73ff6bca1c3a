"""An abstract interpreter: it runs a well-typed program once, on descriptions that cover every value it could meet."""
