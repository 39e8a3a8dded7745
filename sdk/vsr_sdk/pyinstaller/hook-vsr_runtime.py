"""The files that PyInstaller cannot find by following imports: engines, face models and number words."""

from PyInstaller.utils.hooks import collect_data_files, copy_metadata

datas = [
    *collect_data_files("vsr_runtime"),
    *collect_data_files("unicode_rbnf"),
    *copy_metadata("vsr-sdk", recursive=True),  # versions and licences
]
