import configparser

from memtrial.plugins import MemoryFile, MemoryFormat, MemoryItem


class IniFormat(MemoryFormat):
    suffixes = (".ini",)

    def read(self, file: MemoryFile):
        parser = configparser.ConfigParser(interpolation=None)
        try:
            parser.read_string(file.text, file.name)
        except configparser.Error as error:
            raise ValueError(error.message) from error
        for section in parser.sections():
            for name, text in parser.items(section):
                yield MemoryItem(text, key=f"{section}.{name}", headings=(section,))
