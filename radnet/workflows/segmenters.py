"""From the `segmenter` settings to a segmenter."""

from typing import Annotated

from pydantic import Field

from radnet.segmentation.settings import ManualMasks, MonaiSettings

SegmenterSettings = Annotated[MonaiSettings | ManualMasks, Field(discriminator="name")]
