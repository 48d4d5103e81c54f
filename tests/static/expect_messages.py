"""Compile a file that must fail, and check that the compiler says what its comments ask for.

usage: expect_messages.py FILE COMPILER [ARGUMENT]...
"""

import re
import subprocess
import sys
from pathlib import Path

source, *compiler = sys.argv[1:]
expected = re.findall(r"^// Says: (.*)$", Path(source).read_text(), re.MULTILINE)
result = subprocess.run(
    [*compiler, "-fsyntax-only", source], capture_output=True, text=True, check=False
)
missing = [words for words in expected if words not in result.stderr]
if result.returncode == 0 or not expected or missing:
    sys.exit(f"{result.stderr}\nthe compiler did not say: {missing}")
