"""From raw recordings to a corpus with texts, speakers and splits."""
