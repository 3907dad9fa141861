"""The files of `page/`, joined into one document that needs nothing else."""

import base64
import hashlib
import json
from pathlib import Path

_PAGE = Path(__file__).with_name("page")


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _address(script: Path) -> str:
    return "data:text/javascript;base64," + base64.b64encode(script.read_bytes()).decode()


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def document(source: str) -> str:
    """The page, fed by the script named `source`: live or recording. Data may be appended."""
    # An import map lets the scripts stay modules, as they are written, inside one file.
    modules = {script.stem: _address(script) for script in sorted(_PAGE.glob("*.js"))}
    imports, start = json.dumps({"imports": modules}), f'import "{source}";'
    style = "".join(map(_read, sorted(_PAGE.glob("*.css"))))
    policy = (
        f"default-src 'none'; script-src data: {_digest(imports)} {_digest(start)}; "
        f"style-src {_digest(style)}; img-src data:; media-src 'self' blob:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'"
    )
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<style>{style}</style>\n'
        f'<script type="importmap">{imports}</script>\n<script type="module">{start}</script>'
    )
    return _read(_PAGE / "index.html").replace("<!-- style and scripts -->", head)
