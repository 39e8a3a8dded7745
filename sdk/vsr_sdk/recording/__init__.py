"""One user's folder: the script, the recorded takes, the prompt, and enrolment."""
