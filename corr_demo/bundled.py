"""Where the files that ship with the package are."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel holds these folders inside the package; a checkout holds them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "precomputed").is_dir() else _PACKAGE.parent

ASSETS = _ROOT / "assets"
EXAMPLES = ASSETS / "examples"
STARTER_GALLERY = _ROOT / "precomputed" / "starter"
MATCHER_WEIGHTS = _ROOT / "precomputed" / "matcher.safetensors"
