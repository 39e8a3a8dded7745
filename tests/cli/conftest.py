from served_users import prompts, server, users  # noqa: F401
from training_fixtures import crop_each_video_once, enroll_takes, test_takes  # noqa: F401
