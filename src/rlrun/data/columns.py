"""A table's columns as numbers, with errors that name the cell."""

import functools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rlrun.core.errors import UsageError
from rlrun.data import cells
from rlrun.data.roles import find_roles, has_usual_name, listed
from rlrun.system.importing import require_extra

LARGEST = float(np.finfo(np.float32).max)
TOTAL = r"(?i)^((grand )?totals?|sum|average):?$"


class Table:
    """Its errors name the column, and the row as a spreadsheet counts it."""

    def __init__(
        self,
        path: Path,
        given: Mapping[str, Any],
        keys: Mapping[str, Collection[str]],
        for_cloning: bool,
    ) -> None:
        require_extra("data", "A table in expert.data_path")
        self.path, self.given = path, listed(given)
        named = {name for names in self.given.values() for name in names}
        has_role = functools.cache(lambda name: name in named or has_usual_name(name))
        sheet = cells.read_sheet(path, has_role)
        if twice := [name for name, count in Counter(sheet.names).items() if name and count > 1]:
            raise self.error(f"it has two columns named {twice[0]!r}")
        if not len(sheet.row_numbers):
            raise self.error("it has no rows")
        self.columns = dict(zip(sheet.names, sheet.columns, strict=True))
        self.row_numbers, self.rows = sheet.row_numbers, np.arange(len(sheet.row_numbers))
        """Those in use, in their order."""
        try:
            self.roles = find_roles(sheet.names, self.given, keys, for_cloning)
        except UsageError as error:
            raise self.error(str(error).rstrip(".")) from None
        self._refuse_totals()
        self.has_decimal_commas = sheet.separator != "," and self._decimal_mark() == ","
        self.parsed: dict[str, NDArray[np.float64]] = {}

    def keep(self, rows: NDArray[Any]) -> None:
        self.rows = self.rows[rows]

    def error(self, reason: str, column: str = "", row: int | None = None) -> UsageError:
        place = f", column {column!r}" if column else ""
        if row is not None:
            place += f", row {self.row_numbers[self.rows[row]]}"
        return UsageError(
            f"Cannot use {self.path}{place}: {reason}{'' if reason[-1] == '?' else '.'}"
        )

    def require(self, role: str, otherwise: str = "") -> list[str]:
        if not self.roles[role]:
            raise self.error(
                f"it has no column for {role} among {list(self.columns)}. Name yours in "
                f"expert.columns.{role}{otherwise}"
            )
        return self.roles[role]

    def numbers(self, name: str, needed: Any = True) -> NDArray[np.float64]:
        """`[row, entry]`, with several entries for lists. A bad cell not `needed` is NaN."""
        if name not in self.parsed:
            self.parsed[name] = cells.numbers_in(self.columns[name], self.has_decimal_commas)
        values = self.parsed[name][self.rows]
        is_sound = np.abs(values) <= LARGEST
        if (is_bad := needed & ~is_sound.all(axis=1)).any():
            cell = self.cell(name, int(is_bad.argmax()))
            self.refuse_where(is_bad, name, _fault_of(cell, values[is_bad.argmax()]))
        return np.where(is_sound, values, np.nan)

    def single(self, role: str) -> NDArray[np.float64]:
        """`[row]`, for a role that has one number in a row. Zeros if it has no column."""
        if not self.roles[role]:
            return np.zeros(len(self.rows))
        values = self.numbers(name := self.roles[role][0])
        if values.shape[1] > 1:
            self.refuse_where(np.ones(1, bool), name, f"is a list, and {role} takes one number")
        return values[:, 0]

    def flags(self, role: str) -> NDArray[np.bool_]:
        values = self.single(role)
        if (is_other := (values != 0) & (values != 1)).any():
            self.refuse_where(is_other, self.roles[role][0], "is neither true nor false")
        return values > 0

    def cell(self, name: str, row: int) -> Any:
        return self.columns[name][int(self.rows[row])].as_py()

    def refuse_where(self, is_bad: NDArray[Any], name: str, reason: str) -> None:
        if is_bad.any():
            cell = self.cell(name, row := int(is_bad.argmax()))
            is_number = re.fullmatch(r"[-+.\de]+|nan|-?inf", str(cell).lower())
            shown = str(cell).lower() if is_number else f"{cell!r:.200}"
            raise self.error(
                "it is empty" if cell in (None, "") else f"{shown} {reason}", name, row
            )

    def _refuse_totals(self) -> None:
        """A spreadsheet's last row of sums may look like a step in every other way."""
        for name, column in self.columns.items():
            if cells.is_text(column) and re.match(TOTAL, str(column[-1])):
                is_total = cells.matching(column, TOTAL)
                if is_total.sum() == 1:
                    self.refuse_where(is_total, name, "marks a summary, not a step. Remove its row")

    def _decimal_mark(self) -> str:
        """The one that the numbers show beyond doubt. 1.234 and 1,234 show none."""
        used = [name for role, names in self.roles.items() if role != "episode" for name in names]
        doubtful = {name: cells.matching(self.columns[name], cells.EITHER_WAY) for name in used}
        marked = {
            (mark, name): cells.matching(self.columns[name], cells.with_decimals(mark))
            for mark in ".,"
            for name in used
        }
        sure = Counter[str]()
        for (mark, name), is_marked in marked.items():
            sure[mark] += int((is_marked & ~doubtful[name]).sum())
        usual = sure.most_common(1)[0][0] if sure.total() else ""
        for (mark, name), is_marked in marked.items():
            if mark != usual:
                reason = f"has another decimal mark than the table's {usual!r}"
                self.refuse_where(is_marked & ~doubtful[name], name, reason)
                reason = (
                    f"is ambiguous: its {mark!r} may mark decimals or thousands. Write thousands "
                    "without a separator, and decimals with a fourth place"
                )
                self.refuse_where(is_marked, name, reason)
        return usual


def _fault_of(cell: Any, read_as: NDArray[Any]) -> str:
    if np.isfinite(read_as).all():
        return f"is infinite as float32, which the agent sees, and which ends at {LARGEST:.2g}"
    if all(map(math.isfinite, parsed := cells.parse(cell))):
        return f"has the length {len(parsed)}, where the column's other cells have {len(read_as)}"
    if "..." in str(cell):
        return "was shortened when it was printed. Log the array's tolist()"
    if re.search(r"\d", str(cell)):
        return "is no finite number. Write it like -1234.5, with no unit or thousands separator"
    return "is no finite number"
