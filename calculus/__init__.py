"""The language itself: syntax, scope, types and reduction. Nothing here runs a program for real."""
