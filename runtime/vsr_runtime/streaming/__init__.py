"""Mouth crops in, utterances and events out, for cameras and files alike."""
