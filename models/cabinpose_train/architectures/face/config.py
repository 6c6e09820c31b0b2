"""The recipe of the face network."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from cabinpose_train.engine.recipe import Recipe, StageRecipe

type Layers = tuple[tuple[PositiveInt, PositiveInt], ...]
"""The channel count and stride of each 3x3 convolution."""


class FaceStageRecipe(StageRecipe):
    rounds: PositiveInt = 200
    learning_rate: PositiveFloat = 0.006
    steps: PositiveInt = 200
    """In each round."""
    batch: PositiveInt = 2048
    """Eyes. A third as many mouths are added."""
    chunks: PositiveInt = 30
    """Each round renders this many new chunks."""
    chunk_size: PositiveInt = 1080
    """Eyes. A quarter as many mouths are added."""
    people: PositiveInt = 3000
    """The number of body shapes that whole heads are drawn from."""
    window_rounds: PositiveInt = 100
    """Batches are drawn from the chunks of this many latest rounds."""


class FaceRecipe(Recipe):
    network: Literal["face"] = "face"
    eye_layers: Layers = ((32, 2), (32, 1), (48, 2), (48, 2))
    mouth_layers: Layers = ((24, 2), (32, 2), (32, 2))
    face: FaceStageRecipe = FaceStageRecipe()
