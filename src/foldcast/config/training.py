"""The size and the optimiser's settings of each kind of network."""

from pydantic import Field

from foldcast.config.base import Settings


class TrainingSettings(Settings):
    """The optimiser and batch settings that all networks have."""

    steps: int = Field(default=20_000, ge=1, le=100_000_000)
    """Adam steps."""
    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    """The peak of a schedule that warms up and then decays as a cosine."""
    patches: int = Field(default=4, ge=1, le=256)
    """Surface patches in a batch."""
    patch_vertices: int = Field(default=512, ge=128, le=100_000)
    """Vertices in a patch."""
    mixed_precision: bool = True
    """Multiply in bfloat16 while training, on hardware that has it. Weights stay float32."""
    latent_frames: int = Field(default=64, ge=4, le=10_000)
    """Training frames that the latent distance is measured from."""


class CurvatureSettings(TrainingSettings):
    """Training of the curvature network."""

    gyrification_weight: float = Field(default=0.05, ge=0)
    """Weight of the gyrification index in the loss; local curvature has weight 1."""
    coordinate_weight: float = Field(default=0.05, ge=0)
    """Weight of the reconstructed coordinates in the loss."""
    coarsening: float = Field(default=4.0, ge=1, le=100)
    """Frames are remeshed at random, up to this many times coarser; 1 turns that off."""


class ForecastSettings(TrainingSettings):
    """Size and training of the forecaster."""

    width: int = Field(default=32, ge=4, le=1024)
    """Latent features on each vertex and edge."""
    layers: int = Field(default=4, ge=1, le=64)
    """Message-passing blocks."""
    growth_step: float = Field(default=0.04, gt=0, le=2)
    """The excess growth in one step, rounded to whole frames. 1/30 stands for one week."""
    noise: float = Field(default=0.003, ge=0, le=1)
    """Standard deviation of the noise on training positions, in mean edge lengths."""


class InvariantCurvatureSettings(TrainingSettings):
    """Size and training of the `invariant` curvature network."""

    learning_rate: float = Field(default=5e-3, gt=0, le=1)
    """The peak of a schedule that warms up and then decays as a cosine."""
    patches: int = Field(default=2, ge=1, le=256)
    """Surface patches in a batch."""
    patch_vertices: int = Field(default=1500, ge=128, le=100_000)
    """Vertices in a patch."""
    mixed_precision: bool = False
    """Multiply in bfloat16 while training, on hardware that has it. Weights stay float32."""
    width: int = Field(default=48, ge=4, le=1024)
    """Latent features on each vertex."""
    layers: int = Field(default=3, ge=1, le=64)
    """Message-passing blocks."""
    coarsening: float = Field(default=1.5, ge=1, le=100)
    """Frames are remeshed at random, up to this many times coarser; 1 turns that off."""
    noise: float = Field(default=0.4, ge=0, le=1)
    """The maximum vertex noise: a root-mean-square displacement, in mean edge lengths."""


class InvariantForecastSettings(TrainingSettings):
    """Size and training of the `invariant` forecaster. Each of its patches is a whole frame."""

    steps: int = Field(default=10_000, ge=1, le=100_000_000)
    """Adam steps."""
    learning_rate: float = Field(default=3e-3, gt=0, le=1)
    """The peak of a schedule that warms up and then decays as a cosine."""
    patches: int = Field(default=1, ge=1, le=256)
    """Frames in a batch."""
    patch_vertices: int = Field(default=512, ge=128, le=100_000)
    """Has no effect here, since this network trains on whole frames."""
    mixed_precision: bool = False
    """Multiply in bfloat16 while training, on hardware that has it. Weights stay float32."""
    width: int = Field(default=48, ge=4, le=1024)
    """Latent scalars on each vertex."""
    layers: int = Field(default=4, ge=1, le=64)
    """Diffusion blocks."""
    longest_growth: float = Field(default=0.28, gt=0, le=2)
    """The maximum excess growth that one pass of the network spans."""


class AuthorsCurvatureSettings(TrainingSettings):
    """Training of the authors' curvature design. Each patch is a sample of a frame's vertices."""

    patches: int = Field(default=4, ge=1, le=256)
    """Frames in a batch. The authors use 20."""
    patch_vertices: int = Field(default=64, ge=8, le=100_000)
    """Vertices of each frame at which the loss is evaluated. The authors use all."""
    mixed_precision: bool = False
    """Multiply in bfloat16 while training, on hardware that has it. Weights stay float32."""
    neighbours: int = Field(default=5, ge=2, le=64)
    """The k nearest points, with the vertex itself, for all three models and all test sets."""
    gyrification_weight: float = Field(default=100.0, ge=0)
    """Weight of the squared error of the gyrification index; that of curvature has weight 1."""
    chamfer_weight: float = Field(default=1000.0, ge=0)
    """Weight of the chamfer distance of the decoded points. 0 skips the decoder."""


class CustomSettings(TrainingSettings):
    """Training of your own network class."""

    mixed_precision: bool = False
    """Multiply in bfloat16 while training, on hardware that has it. Weights stay float32."""
    parameters: dict[str, bool | int | float | str] = Field({})
    """The keyword arguments of the class's constructor."""
