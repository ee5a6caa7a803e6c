"""The values of `input.from`."""

from datetime import datetime
from typing import Literal, TypeAlias

StartPosition: TypeAlias = Literal["earliest", "latest"] | datetime
