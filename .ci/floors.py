"""Print the lowest version of each package that pyproject.toml allows, as requirements."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = (names for extra, names in project["optional-dependencies"].items() if extra != "docs")
for requirement in sorted({name for names in (project["dependencies"], *extras) for name in names}):
    if floor := re.fullmatch(r"(.+)>=([\d.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
