"""What a user may say about a file, where the reader would otherwise work it out or refuse to guess."""

import codecs
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Text = Annotated[str, Field(max_length=1000)]


class ReadOptions(BaseModel):
    """Overrides for reading a file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoding: str | None = Field(None, description="A text encoding, such as `utf-8` or `cp1250`.")
    delimiter: str | None = Field(None, description="One character, or `tab`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="For dates like 01/02/2024."
    )
    header_row: int | None = Field(None, ge=1, le=10_000, description="The 1-based line of the column names.")
    column_names: list[Text] | None = Field(None, description="Names for a file that has no header.")
    sheet: Text | None = Field(None, description="The name of a workbook's sheet.")
    missing: list[Text] = Field([], description="Further values that mean missing, in every column.")

    @field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, name: str | None) -> str | None:
        if name is None:
            return None
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError("not the name of a text encoding") from None
        return codecs.lookup(name).name

    @field_validator("delimiter")
    @classmethod
    def _is_one_character(cls, text: str | None) -> str | None:
        if text in ("tab", "\\t"):
            return "\t"
        if text is not None and (len(text) != 1 or not text.isascii() or text.isalnum() or text in '"\r\n\0'):
            raise ValueError("give one punctuation character, a space, or 'tab'")
        return text
