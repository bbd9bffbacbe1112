"""The keys of a problem file, with their types, defaults and limits."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from adaptive_dd.errors import InputError, quoted, suggestion, what_is_wanted

FORMAT = 2
MAX_COORDINATES = 6
MAX_FIELDS = 16
MAX_REGIONS = 32
MAX_SUBDOMAINS = 20_000
DEEP_SUBDOMAINS = 16
MAX_DEEP_WIDTH = 512
MAX_FEATURES = 2000
MAX_OVERLAP = 4.0
MAX_TRIALS = 100_000
MAX_LM_WEIGHTS = 12_000
"""J^T J and its factor take 16 bytes for each pair of a subnet's weights: 2.3 GB here."""

Texts = Annotated[
    list[str], BeforeValidator(lambda given: [given] if type(given) is str else given)
]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Score = Literal["theorem", "sharp"]
Kind = Literal["deep", "shallow"]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class NetworkSettings(_Table):
    """The subnets: deep ones, or shallow ones with one layer of sine features.

    `depth` counts a deep subnet's hidden layers; without a `width` it starts narrow and grows.
    Deep subnets may `overlap` by a share of their size, and are then blended by windows.
    For a shallow subnet, `width` is the number of features and `bandwidth` their top frequency.
    """

    kind: Kind | None = None
    bandwidth: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    depth: int = Field(default=3, ge=1, le=32)
    width: int | None = Field(default=None, ge=2, le=MAX_FEATURES)
    activation: Literal["tanh", "sine"] = "tanh"
    overlap: Annotated[float, Field(ge=0, le=MAX_OVERLAP)] | Literal["search"] = 0.0


class TrainingSettings(_Table):
    """Counts of points are totals over all subdomains; unset, they follow the networks' size."""

    optimizer: Literal["lm", "adam", "lbfgs"] = "lm"
    learning_rate: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    epochs: Annotated[int, Field(ge=1, le=100_000_000)] | None = None
    iterations: Count | None = None
    sampling: Literal["adaptive", "fixed"] = "adaptive"
    residual_points: Count | None = None
    boundary_points: Count | None = None
    interface_points: Count | None = None
    loss: Literal["derived", "paper"] = "derived"
    residual_weight: Weight = 1.0
    boundary_weight: Weight = 1.0
    interface_weight: Weight = 1.0
    interface_residual_weight: Weight = 1.0
    interface_gradient_weight: Weight = 0.0
    backend: Literal["numba", "torch"] = "numba"
    device: str = Field(default="cpu", pattern=r"^(cpu|cuda(:\d+)?)$")


class SearchSettings(_Table):
    trials: int = Field(default=24, ge=1, le=MAX_TRIALS)
    score: Score = "theorem"
    delta: float = Field(default=0.1, gt=0, lt=1)
    max_subdomains: int | None = Field(default=None, ge=1, le=MAX_SUBDOMAINS)
    axes: Texts | None = None
    pin: Texts = Field(default=[], max_length=16)
    start: list[Texts] = Field(default=[], max_length=16)
    confirmation: float = Field(default=8.0, ge=0, le=1e4)
    timeout: float = Field(default=600.0, gt=0, allow_inf_nan=False)

    @property
    def max_deep_subdomains(self) -> int:
        """The most subdomains in a proposal for deep subnets."""
        return self.max_subdomains or DEEP_SUBDOMAINS


class ProblemFile(_Table):
    format: int = FORMAT
    fields: Texts = Field(min_length=1, max_length=MAX_FIELDS)
    complex: Texts = []
    equations: Texts = Field(min_length=1, max_length=128)
    conditions: Texts = Field(default=[], max_length=200)
    time: str | None = None
    sweep: Texts = []
    start: Any = None
    time_unit: str = "seconds"
    domain: dict[str, Any] = Field(min_length=1, max_length=MAX_COORDINATES)
    shapes: dict[str, dict[str, Any]] = Field(default={}, max_length=64)
    parameters: dict[str, Any] = Field(default={}, max_length=500)
    regions: dict[str, str] = Field(default={}, max_length=MAX_REGIONS)
    tables: dict[str, Any] = Field(default={}, max_length=64)
    outputs: dict[str, str] = Field(default={}, max_length=64)
    unknowns: dict[str, Any] = Field(default={}, max_length=32)
    eigenvalues: dict[str, Any] = {}
    observations: dict[str, Any] = {}
    scales: dict[str, Any] = {}
    reference: dict[str, Any] = {}
    network: NetworkSettings = NetworkSettings()
    training: TrainingSettings = TrainingSettings()
    search: SearchSettings = SearchSettings()


def _deep_settings(network: NetworkSettings, training: TrainingSettings) -> list[str]:
    """Return the given keys that, without a `kind`, ask for deep subnets."""
    return [
        *(f"network.{key}" for key in sorted(network.model_fields_set - {"kind", "bandwidth"})),
        *(f"training.{key}" for key in sorted(training.model_fields_set - {"backend", "device"})),
    ]


def subnet_kind(network: NetworkSettings, training: TrainingSettings) -> Kind | None:
    """Return the kind of subnet that the settings ask for, or None if they leave it open."""
    return network.kind or ("deep" if _deep_settings(network, training) else None)


def _refuse_for_shallow(network: NetworkSettings, training: TrainingSettings) -> None:
    given = network.model_fields_set
    clashes = {
        "network.depth": ("depth" in given and network.depth != 1, "have one hidden layer"),
        "network.activation": (
            "activation" in given and network.activation != "sine",
            "have sine features",
        ),
        "training.optimizer": (training.optimizer != "lm", "are solved by Gauss-Newton steps"),
        "training.learning_rate": (training.learning_rate, "are solved by Gauss-Newton steps"),
    }
    for key, (clash, reason) in clashes.items():
        if clash:
            raise InputError(
                f'`{key}`: shallow subnets {reason}; remove the key, or set kind = "deep"'
            )


def _refuse_for_deep(file: ProblemFile) -> None:
    width = file.network.width or 0
    if file.network.bandwidth:
        cause = (
            "network.kind" if file.network.kind else _deep_settings(file.network, file.training)[0]
        )
        raise InputError(
            f"`network.bandwidth` is for shallow subnets, and `{cause}` asks for deep ones; "
            'set kind = "shallow" under [network]'
        )
    if width > MAX_DEEP_WIDTH:
        raise InputError(
            f"`network.width`: deep subnets have a limit of {MAX_DEEP_WIDTH}; with "
            f'kind = "shallow" it counts features, up to {MAX_FEATURES:,}'
        )
    if file.training.optimizer == "lm" and (file.network.depth - 1) * width**2 > MAX_LM_WEIGHTS:
        raise InputError(
            f"[network]: Levenberg-Marquardt has a limit of {MAX_LM_WEIGHTS:,} weights between "
            'hidden layers; choose a smaller network, or optimizer = "adam" or "lbfgs"'
        )


def _consistent(file: ProblemFile) -> ProblemFile:
    kind, training = subnet_kind(file.network, file.training), file.training
    is_users_own = kind == "deep" and (training.epochs or file.network.overlap)
    if is_users_own and "optimizer" not in training.model_fields_set:
        file = file.model_copy(
            update={"training": training.model_copy(update={"optimizer": "adam"})}
        )
    if file.network.overlap and file.training.optimizer == "lm":
        raise InputError('`network.overlap` is for deep subnets with optimizer = "adam" or "lbfgs"')
    if kind == "shallow":
        _refuse_for_shallow(file.network, file.training)
    elif kind == "deep":
        _refuse_for_deep(file)
    return file


def validated(document: dict[str, Any]) -> ProblemFile:
    """Check a parsed file's keys and types."""
    version = document.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"it has format {version}; upgrade adaptive-dd, which reads {FORMAT}")
    try:
        return _consistent(ProblemFile.model_validate(document))
    except ValidationError as error:
        # A misspelt key also makes a required one missing, and the misspelling is the cause.
        first = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    *tables, key = map(str, first["loc"])
    if tables[1:] == ["overlap"]:
        raise InputError(f'`network.overlap` is a number from 0 to {MAX_OVERLAP:g}, or "search"')
    place = quoted(".".join([*tables, key]))
    if first["type"] == "extra_forbidden":
        annotation = ProblemFile.model_fields[tables[0]].annotation if tables else ProblemFile
        known = (get_args(annotation) or (annotation,))[0].model_fields
        raise InputError(f"unknown key {place}{suggestion(key, known)}")
    if first["type"] == "missing":
        strays = [name for name, t in document.items() if isinstance(t, dict) and key in t]
        hint = f"; move it above [{strays[0]}]" if strays else ""
        raise InputError(f"the key {place} is missing{hint}")
    raise InputError(f"{place}: {what_is_wanted(first)}")
