"""Labels from the sound track."""
