"""Hours, minutes and seconds as text, for times of day and for durations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from gensweep.data.columns.base import commonest
from gensweep.data.numbers import TEXT

DAY = 86_400
CLOCK = (
    r"(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d)(?P<fraction>[.,]\d{1,9})?)?"
    r"(?P<half>[ \x{202f}]?[AaPp]\.?[Mm]\.?)?"
)


def fields(cells: pd.Series, pattern: str) -> pd.DataFrame:
    """The pattern's named groups: "" where one is absent, and a missing value where the cell does not fit."""
    found = pc.extract_regex(pa.chunked_array(pa.array(cells.astype(TEXT))).combine_chunks(), f"^(?:{pattern})$")
    return pd.DataFrame({f.name: pd.array(part, TEXT) for f, part in zip(found.type, found.flatten(), strict=True)})


def amount(digits: pd.Series) -> np.ndarray:
    """A field as floats, with 0 where it is absent."""
    return pa.array("0" + digits.str.replace(",", ".", regex=False)).cast(pa.float64()).to_numpy(zero_copy_only=False)


def seconds_of(found: pd.DataFrame) -> np.ndarray:
    """From the fields of `CLOCK`."""
    hours, half = amount(found["hours"]), found["half"].fillna("").str.lower()
    on_dial = np.where(hours <= 12, hours % 12 + 12 * half.str.contains("p").to_numpy(bool), np.nan)
    hours = np.where((half != "").to_numpy(bool), on_dial, hours)
    return 3600 * hours + 60 * amount(found["minutes"]) + amount(found["seconds"] + found["fraction"])


@dataclass(frozen=True)
class Clock:
    """
    Attributes:
        padded: Hours have two digits.
        fraction: The decimal mark, and a 0 for each digit after it.
        half: How "AM" is written, on a twelve-hour clock.
    """

    padded: bool = True
    seconds: bool = True
    fraction: str = ""
    half: str = ""

    @classmethod
    def of(cls, found: pd.DataFrame) -> Clock:
        """The spelling of the fields of `CLOCK`."""
        found = found[(found["hours"] != "").fillna(False)]
        longest = found["fraction"][found["fraction"].str.len().idxmax()]
        hours, half = found["hours"], commonest(found["half"]).replace("P", "A").replace("p", "a")
        padded = bool(hours.str.startswith("0").mul(hours.str.len() > 1).any() or (hours.str.len() > 1).all())
        return cls(padded, bool((found["seconds"] != "").any()), longest[:1] + "0" * (len(longest) - 1), half)

    @classmethod
    def fine_enough_for(cls, seconds: np.ndarray) -> Clock:
        """The ISO spelling, with as many digits as the values need."""
        digits = next((d for d in (0, 3, 6) if np.allclose(seconds.round(d), seconds, rtol=0, atol=1e-10)), 9)
        return cls(fraction="." * bool(digits) + "0" * digits)

    def spell(self, seconds: float) -> str:
        """
        >>> Clock(padded=False, seconds=False, half=" am").spell(13.5 * 3600), Clock(fraction=".00").spell(61.25)
        ('1:30 pm', '00:01:01.25')
        """
        digits = len(self.fraction[1:])
        whole, ticks = divmod(int(seconds * 10**digits + 0.5 * (seconds % DAY < DAY - 1)), 10**digits)
        hours, half = whole // 3600, self.half
        if half:
            hours, half = (hours - 1) % 12 + 1, half.replace("A", "P").replace("a", "p") if hours >= 12 else half
        text = f"{hours:0{1 + self.padded}}:{whole // 60 % 60:02}" + f":{whole % 60:02}" * self.seconds
        return text + (f"{self.fraction[0]}{ticks:0{digits}}" if digits else "") + half
