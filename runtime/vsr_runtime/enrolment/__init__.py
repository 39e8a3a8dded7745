"""One person's labelled clips in, their prompt file out.

Tuning, which needs PyTorch, is plugged in from above.
"""
