"""What an outliner learns from, made by an extractor so that workers read and cache it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thyroflow.tasks.core.extractor import Column, Extractor, Features, Inputs, Part
from thyroflow.tasks.core.outline import OutlineOptions


class OutlineExamples(Extractor):
    cache_name = "OutlineExamples"

    source: Extractor
    options: OutlineOptions

    def signature(self, revision: int) -> tuple[str, int, dict[str, Any]]:
        options = self.options.model_dump(mode="json", exclude={"weights", "epochs"})
        source = self.source.signature(self.source.revision)
        return self.cache_name, revision, {"source": source, "options": options}

    def columns(self) -> tuple[Column, ...]:
        return self.source.columns()

    def companions(self, path: Path) -> Sequence[Path]:
        return self.source.companions(path)

    def measure(self, inputs: Inputs, part: Part) -> Features:
        return Features(arrays=(self.source.outline_example(inputs, self.options),))
