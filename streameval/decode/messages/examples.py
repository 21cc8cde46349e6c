"""The former home of `ExampleReader` and `shown`."""

from streameval.decode.messages.extractor import ExampleReader, shown

__all__ = ["ExampleReader", "shown"]
