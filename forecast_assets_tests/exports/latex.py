import shutil
import subprocess

import pytest


def compile_latex(folder, *parts, preamble=""):
    """Compiles the parts as paper.pdf, or skips the test where pdflatex is not installed."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    body = "\n\n".join(parts)
    source = f"\\documentclass{{article}}{preamble}\n\\begin{{document}}\n{body}\n\\end{{document}}\n"
    (folder / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=120)
    assert ran.returncode == 0 and (folder / "paper.pdf").exists(), ran.stdout[-2000:]
