"""The paths of the files that ship with the package."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel holds these folders, requirements.txt and LICENSE inside the package; a checkout holds them beside it.
ROOT = PACKAGE if (PACKAGE / "precomputed").is_dir() else PACKAGE.parent

ASSETS = ROOT / "assets"
EXAMPLES = ASSETS / "examples"
STARTER_GALLERY = ROOT / "precomputed" / "starter"
BACKGROUND = ROOT / "precomputed" / "background.safetensors"
MATCHER_WEIGHTS = ROOT / "precomputed" / "matcher.safetensors"
