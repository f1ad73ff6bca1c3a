"""From source text to terms and back: the grammar, the parser, the scope check and the printer."""
