"""Files and written text in; spoken words, labels, tokens and grammars out."""
