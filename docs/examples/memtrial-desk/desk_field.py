import re

from memtrial.plugins import FieldType


class PhoneField(FieldType):
    country: str = "1"

    def parse(self, text: str) -> str:
        digits = re.sub(r"\D", "", text)
        if len(digits) < 7:
            raise ValueError(f'"{text}" is not a phone number.')
        if text.startswith("+"):
            return f"+{digits}"
        return f"+{self.country}{digits.lstrip('0')}"

    def describe(self) -> str:
        return "a phone number"
